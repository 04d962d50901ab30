"""Infers each table's data subjects by following foreign keys to the tables of people."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from coexist_platform.project.table_spec import TableSpec
from coexist_platform.proposals.evidence import DraftedDecision, Evidence, PersonalColumn
from coexist_platform.proposals.keys import listed
from coexist_platform.proposals.links import Link, links_from
from coexist_platform.proposals.personal_columns import IDENTIFYING
from coexist_platform.proposals.words import noun, words

_CUSTOMERS = {"customer", "client", "person", "member", "patient", "student", "guest"}
_CUSTOMERS |= {"kunde", "klient", "medlem", "pasient", "elev", "gjest", "debitor"}
_STAFF = {"employee", "staff", "salesperson", "user", "contact", "driver"}
_STAFF |= {"ansatt", "medarbeider", "selger", "bruker", "kontakt", "kontaktperson"}
_SUPPLIERS = {"supplier", "vendor", "leverandor"}
_BOOKS = re.compile(r"invoice|payment|ledger|voucher|journal|faktura|betaling|bilag|postering")


@dataclass(frozen=True)
class _Tie:
    """A link from a table's rows to one kind of data subject."""

    subject: str
    by: tuple[str, ...]
    path: tuple[str, ...]
    """The tables that lead to the subject. Empty for the subject's own table."""
    blank: tuple[str, ...] = ()
    is_guess: bool = False


class People:
    """Drafts `personal_data` rules. When unsure, it blanks and warns rather than deletes."""

    def __init__(
        self,
        tables: Mapping[str, Evidence],
        kept: Mapping[str, TableSpec],
        filed: Collection[str],
        renamed: Mapping[str, str],
    ) -> None:
        """`filed` tables have or will get a file. The rules in `kept` files take precedence.

        `renamed` gives a new name to each subject that another source uses with different ids.
        """
        self._tables, self._kept, self._filed = tables, kept, filed
        self._links = {name: list(links_from(table, tables)) for name, table in tables.items()}
        self._subjects = self._find_subjects(renamed)
        self._ties = {name: list(self._direct_ties(name)) for name in tables}
        while self._follow_links():
            pass

    def columns(self, name: str) -> dict[str, PersonalColumn]:
        found = self._tables[name].personal
        is_about_people = name in self._subjects or any(c.is_certain for c in found.values())
        return dict(found) if is_about_people else {}

    def decisions(self, name: str) -> Iterator[DraftedDecision]:
        columns, ties, table = self.columns(name), self._ties[name], self._tables[name]
        evidence = [f"`{n}` looks like {c.holds}, by {c.told_by}." for n, c in columns.items()]
        evidence += [_told(name, tie) for tie in ties]
        warnings = list(self._doubts(name))
        covered = {column for tie in ties for column in tie.blank or columns}
        if left := [n for n, column in columns.items() if column.is_certain and n not in covered]:
            warnings.append(
                f"{listed(left)} may be personal, and erasure will not reach it. If it is, say "
                "whose under `personal_data`, or `exclude` it."
            )
        dates = [column for column, kind in table.columns.items() if kind == "time"]
        if dates and _BOOKS.search(noun(table.table.name)) and not all(tie.blank for tie in ties):
            warnings.append(
                "Erasure deletes these rows, and the law may require them to be kept. If so, add "
                f"`legal_hold: {{from: {dates[0]}, for: 5 years, basis: THE LAW}}`."
            )
        if evidence:
            yield DraftedDecision("personal_data", list(map(_rule, ties)), evidence, warnings)
        if named := [n for n in table.key.columns if n in columns and table.columns[n] != "text"]:
            yield DraftedDecision(
                "personal_key", True, [f"`{named[0]}` says something of the person."]
            )

    def _doubts(self, name: str) -> Iterator[str]:
        if name in self._subjects and not self._is_of(name, _CUSTOMERS | _STAFF | _SUPPLIERS):
            yield "Only its columns suggest that its rows are people. If not, remove that rule."
        for tie in self._ties[name]:
            if tie.blank and self._is_of(tie.path[-1], _CUSTOMERS):
                yield f"If a row is that {tie.subject}'s own by {listed(tie.by)}, remove `blank`."

    def _is_of(self, name: str, kinds: set[str]) -> bool:
        row = noun(self._tables[name].table.name)
        # A sales person is no customer.
        return (whole if (whole := row.replace("_", "")) in _STAFF else row.split("_")[-1]) in kinds

    def _find_subjects(self, renamed: Mapping[str, str]) -> dict[str, str]:
        """The subject name, such as `customer`, for each table of people."""
        keyed = {
            n: table for n, table in self._tables.items() if table.key.columns and table.personal
        }
        named = {name for name in keyed if self._is_of(name, _CUSTOMERS | _STAFF | _SUPPLIERS)}
        identified = {
            name
            for name, table in keyed.items()
            if any(column.holds in IDENTIFYING for column in table.personal.values())
        }
        nouns = {
            name: noun(keyed[name].table.name)
            for name in keyed
            if name in named or (name in identified and not self._reaches(name, named))
        }
        uses = Counter(nouns.values())
        distinct = {name: word if uses[word] == 1 else name for name, word in nouns.items()}
        return {name: renamed.get(word, word) for name, word in distinct.items()} | {
            name: rule.subject
            for name, spec in self._kept.items()
            for rule in spec.personal_data
            if name in nouns and rule.by == spec.key and not rule.through
        }

    def _reaches(self, name: str, people: set[str]) -> bool:
        """Whether the table refers to one of `people`, which would explain its personal columns."""
        near = self._links[name]
        reached = {link.table for step in near for link in (step, *self._links[step.table])}
        is_about = any(link.is_named_after for link in near if link.table in people)
        return is_about or any(self._is_of(table, _CUSTOMERS) for table in reached & people)

    def _direct_ties(self, name: str) -> Iterator[_Tie]:
        table = self._tables[name]
        if name in self._subjects:
            yield _Tie(self._subjects[name], table.key.columns, ())
        for link in (link for link in self._links[name] if link.table in self._subjects):
            subject, blank = self._subjects[link.table], list(link.by)
            blank += [
                c for c in self.columns(name) if words(c)[:1] == [subject] and c not in link.by
            ]
            blanked = () if self._is_theirs(name, link) else tuple(blank)
            kept = tuple(column for column in blanked if column not in table.key.columns)
            yield _Tie(subject, link.by, (link.table,), kept, not link.is_declared)

    def _is_theirs(self, name: str, link: Link) -> bool:
        """True if erasure should delete the row, False if it should only blank the reference."""
        if set(link.by) & set(self._tables[name].key.columns):
            return True
        if not link.is_plain or self._is_of(link.table, _SUPPLIERS):
            return False
        is_customer = self._is_of(link.table, _CUSTOMERS)
        return link.is_named_after or (is_customer and name not in self._subjects)

    def _follow_links(self) -> bool:
        """Extend the ties by one link, breadth first, so each table gets its shortest path."""
        found: dict[tuple[str, str], _Tie] = {}
        for name in (name for name in self._tables if name not in self._subjects):
            for link in (link for link in self._links[name] if link.table not in self._subjects):
                for tie in (tie for tie in self._ties[link.table] if not tie.blank):
                    if further := self._further(name, link, tie):
                        found.setdefault((name, tie.subject), further)
        for (name, _), tie in found.items():
            self._ties[name].append(tie)
        return bool(found)

    def _further(self, name: str, link: Link, tie: _Tie) -> _Tie | None:
        """The tie that a row inherits from the row that it refers to."""
        known = (t for t in self._ties[name] if t.subject == tie.subject)
        is_known = any(not t.blank or t.by == link.by for t in known)
        if (
            is_known
            or name in (link.table, *tie.path)
            or not self._can_lead(link.table, tie.subject)
        ):
            return None
        further = _Tie(tie.subject, link.by, (link.table, *tie.path), (), not link.is_declared)
        is_customers = self._is_of(tie.path[-1], _CUSTOMERS)
        # A table keyed by the subject's id, such as `salesperson`, represents the subject.
        is_the_person = len(tie.path) == 1 and tie.by == self._tables[link.table].key.columns
        is_part = link.is_in_key or (link.is_named_after and link.is_plain)
        if is_part or (is_customers and not is_the_person and (link.is_required or link.is_plain)):
            return further
        is_free = not set(link.by) & set(self._tables[name].key.columns)
        return replace(further, blank=link.by) if is_the_person and is_free else None

    def _can_lead(self, name: str, subject: str) -> bool:
        if spec := self._kept.get(name):
            return bool(spec.rules_for(subject)) and spec.key == self._tables[name].key.columns
        return name in self._filed


def _rule(tie: _Tie) -> dict[str, Any]:
    rule: dict[str, Any] = {"subject": tie.subject, "by": list(tie.by)}
    rule |= {"through": tie.path[0]} if len(tie.path) > 1 else {}
    return rule | ({"blank": list(tie.blank)} if tie.blank else {})


def _told(name: str, tie: _Tie) -> str:
    if not tie.path:
        return f"Each row is one {tie.subject}, and erasing them deletes it."
    path: Sequence[str] = (f"{name} {listed(tie.by)}", *tie.path)
    guess = ", going by the column's name" if tie.is_guess else ""
    effect = f"blanks {listed(tie.blank)}" if tie.blank else "deletes the row"
    return f"{' -> '.join(path)}{guess}. Erasing that {tie.subject} {effect}."
