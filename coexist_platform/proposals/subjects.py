"""Works out whose rows each table holds, along the foreign keys that lead to a person."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from coexist_platform.model.table_spec import TableSpec
from coexist_platform.proposals.evidence import Decision, Evidence, PersonalColumn
from coexist_platform.proposals.keys import listed
from coexist_platform.proposals.personal_columns import IDENTIFYING
from coexist_platform.proposals.words import noun, words

# A row that refers to one of these is theirs. One that refers to staff only mentions them.
_SERVED = {"customer", "client", "user", "person", "member", "patient", "student", "guest"}
_SERVED |= {"kunde", "klient", "bruker", "medlem", "pasient", "elev", "gjest", "debitor"}
_SERVING = {"employee", "staff", "salesperson", "supplier", "vendor", "contact", "driver"}
_SERVING |= {"ansatt", "medarbeider", "selger", "leverandor", "kontakt", "kontaktperson"}
_ROLE = re.compile(r"\b(by|av|owner|eier|manager|leder|approver|author|rep)\b")
_BOOKS = re.compile(r"invoice|payment|ledger|voucher|journal|faktura|betaling|bilag|postering")


@dataclass(frozen=True)
class _Link:
    by: tuple[str, ...]
    """In the order of the other table's key."""
    table: str
    is_declared: bool


@dataclass(frozen=True)
class _Tie:
    """Why some of a table's rows are one kind of person's."""

    subject: str
    by: tuple[str, ...]
    path: tuple[str, ...]
    """The tables that lead to the person. Empty for their own."""
    blank: tuple[str, ...] = ()
    is_guess: bool = False


class People:
    def __init__(
        self, tables: Mapping[str, Evidence], kept: Mapping[str, TableSpec], filed: Collection[str]
    ) -> None:
        """`filed` have or will have a file, and what those that are `kept` say stands."""
        self._tables, self._kept, self._filed = tables, kept, filed
        self._links = {name: list(self._find_links(name)) for name in tables}
        self._subjects = self._find_subjects()
        self._ties = {name: list(self._direct_ties(name)) for name in tables}
        while self._follow_links():
            pass

    def columns(self, name: str) -> dict[str, PersonalColumn]:
        found = self._tables[name].personal
        is_about_people = name in self._subjects or any(c.is_certain for c in found.values())
        return dict(found) if is_about_people else {}

    def decisions(self, name: str) -> Iterator[Decision]:
        columns, ties, table = self.columns(name), self._ties[name], self._tables[name]
        evidence = [f"`{n}` looks like {c.holds}, by {c.told_by}." for n, c in columns.items()]
        evidence += [_told(name, tie) for tie in ties]
        warnings = []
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
            yield Decision("personal_data", list(map(_rule, ties)), evidence, warnings)
        if named := [n for n in table.key.columns if n in columns and table.columns[n] != "text"]:
            yield Decision("personal_key", True, [f"`{named[0]}` says something of the person."])

    def _find_links(self, name: str) -> Iterator[_Link]:
        table = self._tables[name]
        declared = {column for key in table.foreign_keys for column in key.columns}
        for other_name, other in self._tables.items():
            key = other.key.columns
            if not key or any(other.columns[column] == "other" for column in key):
                continue
            for foreign in table.foreign_keys:
                if foreign.table == other.table and set(foreign.referred) == set(key):
                    ours = dict(zip(foreign.referred, foreign.columns, strict=True))
                    yield _Link(tuple(ours[column] for column in key), other_name, True)
            if len(key) == 1 and other is not table and other.table.schema == table.table.schema:
                names = _names_for_key(other)
                for column in (column for column in table.columns if column not in declared):
                    is_alike = table.columns[column] == other.columns[key[0]]
                    if is_alike and "".join(words(column)) in names:
                        yield _Link((column,), other_name, False)

    def _find_subjects(self) -> dict[str, str]:
        """For each table of people, what one of them is called."""
        keyed = {name: table for name, table in self._tables.items() if table.key.columns}
        named = {n for n, t in keyed.items() if t.personal and _last_word(t) in _SERVED | _SERVING}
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
        return {name: word if uses[word] == 1 else name for name, word in nouns.items()} | {
            name: rule.subject
            for name, spec in self._kept.items()
            for rule in spec.personal_data
            if name in nouns and rule.by == spec.key and not rule.through
        }

    def _reaches(self, name: str, wanted: set[str]) -> bool:
        """Such a table has its names and addresses from the person that it refers to."""
        served = {table for table in wanted if _last_word(self._tables[table]) in _SERVED}
        near = {link.table for link in self._links[name]}
        far = {link.table for table in near for link in self._links[table]}
        is_about = any(self._is_named_after(name, table) for table in near & wanted)
        return is_about or bool((near | far) & served)

    def _direct_ties(self, name: str) -> Iterator[_Tie]:
        table = self._tables[name]
        if name in self._subjects:
            yield _Tie(self._subjects[name], table.key.columns, ())
        for link in (link for link in self._links[name] if link.table in self._subjects):
            subject, blank = self._subjects[link.table], list(link.by)
            blank += [c for c in self.columns(name) if words(c)[0] == subject and c not in link.by]
            blanked = () if self._is_theirs(name, link) else tuple(blank)
            kept = tuple(column for column in blanked if column not in table.key.columns)
            yield _Tie(subject, link.by, (link.table,), kept, not link.is_declared)

    def _is_theirs(self, name: str, link: _Link) -> bool:
        """Whether erasing the person deletes the row, or only takes them off it."""
        if set(link.by) & set(self._tables[name].key.columns):
            return True
        if link.table == name or _ROLE.search(" ".join(words(link.by[0]))):
            return False
        is_served = _last_word(self._tables[link.table]) in _SERVED
        return self._is_named_after(name, link.table) or (is_served and name not in self._subjects)

    def _is_named_after(self, name: str, other: str) -> bool:
        ours, theirs = (noun(self._tables[table].table.name) for table in (name, other))
        return ours.startswith(theirs)

    def _follow_links(self) -> bool:
        """One step further from the people, so that each table gets its shortest path."""
        found: dict[tuple[str, str], _Tie] = {}
        for name in (name for name in self._tables if name not in self._subjects):
            for link in (link for link in self._links[name] if link.table not in self._subjects):
                for tie in (tie for tie in self._ties[link.table] if not tie.blank):
                    is_known = any(
                        t.subject == tie.subject and not t.blank for t in self._ties[name]
                    )
                    is_open = self._can_lead(link.table, tie.subject)
                    if is_open and not is_known and name not in (link.table, *tie.path):
                        path, is_guess = (link.table, *tie.path), not link.is_declared
                        further = _Tie(tie.subject, link.by, path, (), is_guess)
                        found.setdefault((name, tie.subject), further)
        for (name, _), tie in found.items():
            self._ties[name].append(tie)
        return bool(found)

    def _can_lead(self, name: str, subject: str) -> bool:
        if spec := self._kept.get(name):
            return bool(spec.rules_for(subject)) and spec.key == self._tables[name].key.columns
        return name in self._filed


def _names_for_key(table: Evidence) -> set[str]:
    """What a column that refers to it would be called: `customer_id`, or `kundenr`."""
    row, key = noun(table.table.name).replace("_", ""), "".join(words(table.key.columns[0]))
    return {key if key.startswith(row) else row + key}


def _last_word(table: Evidence) -> str:
    return noun(table.table.name).rpartition("_")[2]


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
