"""Chooses a decimal for a column whose database does not fix its scale."""

from collections.abc import Iterable, Iterator

from coexist_platform.core.column_types import ColumnType
from coexist_platform.core.decimals import holding
from coexist_platform.core.errors import BadRecord
from coexist_platform.core.values import exact_number
from coexist_platform.proposals.evidence import DraftedDecision, Evidence, Sample

_LEAST = ColumnType("decimal", 18, 4)


def amount_types(sample: Sample, unscaled: Iterable[str]) -> dict[str, ColumnType | None]:
    """None for a column with a value that no decimal holds."""
    found: dict[str, ColumnType | None] = {}
    for name in (name for name in unscaled if name in sample.columns):
        try:
            numbers = [exact_number(text) for text in set(sample.values[name]) if text]
            found[name] = holding(_LEAST, numbers)
        except BadRecord:
            found[name] = None
    return found


def amount_decisions(evidence: Evidence) -> Iterator[DraftedDecision]:
    ids = {*evidence.key.columns, *(c for key in evidence.foreign_keys for c in key.columns)}
    amounts = {name: type_ for name, type_ in evidence.amounts.items() if name not in ids}
    types = {name: str(type_ or "string") for name, type_ in amounts.items()}
    why = "These have no fixed scale. Each is stored as a decimal, which widens if it has to."
    warnings = [
        f"`{name}` has a value that no decimal holds, so it is stored as text."
        for name, type_ in amounts.items()
        if type_ is None
    ]
    if types:
        yield DraftedDecision("types", types, [why], warnings)
