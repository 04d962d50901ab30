"""Drafts a legal hold for the rows that a company has to keep in its books."""

import re
from collections.abc import Iterator

from coexist_platform.core.words import folded, words
from coexist_platform.proposals.evidence import DraftedDecision, Evidence

_HOLD = {"for": "10 years", "year_ends": "12-31", "basis": "Bookkeeping law"}
_DATES = (
    r"^(invoice|faktura|rechnungs|document|bilags?|issued?|payment|trans\w*)?(dat[eo]|datum|on|at)$",
    r"^(post|book|accounting|date(invoiced|acct))",
    r"^(creat|insert|opprett)",
    r"^(?!due|matur|forfall|expir|valid|writ|updat|modif|last)",
)
"""The best first."""


def hold_decisions(table: Evidence) -> Iterator[DraftedDecision]:
    dates = [column for column, kind in table.columns.items() if kind == "time"]
    ranked = (name for pattern in _DATES for name in dates if re.search(pattern, folded(name)))
    if column := next(ranked, None):
        why = [f"The law may require these rows to be kept. The term runs from `{column}`."]
        why += ["A row in which that is null is not held."] * (column not in table.required)
        why += ["It has no date of its document's."] * words(column)[0].startswith("creat")
        confirm = "Confirm its legal hold: the term, the end of the financial year, and the law."
        yield DraftedDecision("legal_hold", {"from": column, **_HOLD}, why, [confirm])
    else:
        warning = (
            "The law may require these rows to be kept, but they have no date to hold them by."
        )
        yield DraftedDecision("legal_hold", None, (), [warning])
