"""Drafts each table's `personal_data`, by following its links to the tables of people."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from coexist_platform.core.words import words
from coexist_platform.privacy.spelling import ID_KINDS
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.proposals.evidence import (
    DraftedDecision,
    Evidence,
    PersonalColumn,
    TypedReference,
)
from coexist_platform.proposals.holds import hold_decisions
from coexist_platform.proposals.keys import listed
from coexist_platform.proposals.links import Link, find_histories
from coexist_platform.proposals.nouns import is_of_books, role_of
from coexist_platform.proposals.subjects import Subjects
from coexist_platform.proposals.typed_references import References, by_convention, is_annotation

_FEWEST_REFERRERS, _SHARE_OF_REFERRERS = 10, 1 / 4


@dataclass(frozen=True)
class _Tie:
    """A link from a table's rows to one kind of data subject."""

    subject: str
    by: tuple[str, ...]
    path: tuple[str, ...]
    """The tables that lead to the subject. Empty for the subject's own table."""
    blank: tuple[str, ...] = ()
    is_guess: bool = False
    reference: TypedReference | None = None


class People:
    """When unsure, it blanks and warns rather than deletes."""

    def __init__(
        self,
        tables: Mapping[str, Evidence],
        links: Mapping[str, Sequence[Link]],
        references: References,
        kept: Mapping[str, TableSpec],
        filed: Collection[str],
        renamed: Mapping[str, str],
    ) -> None:
        """`filed` tables have or will get a file. The rules in `kept` files take precedence.

        `renamed` gives a new name to each subject that another source uses with different ids.
        """
        self._tables, self._links, self._kept, self._filed = tables, links, kept, filed
        histories = find_histories(tables)
        self._found = found = Subjects(tables, links, histories)
        self._subjects = {name: renamed.get(word, word) for name, word in found.names().items()}
        self._subjects |= {
            name: rule.subject
            for name, spec in kept.items()
            for rule in spec.personal_data
            if name in tables and rule.by == spec.key and not (rule.through or rule.blank)
            if name in found.reasons or all(link.by != rule.by for link in links[name])
        }
        self._referrers = Counter(n for its in links.values() for n in {k.table for k in its})
        self._ties = {name: list(self._direct_ties(name)) for name in tables}
        while self._follow_links():
            pass
        for name in tables:
            seen = [(one, target) for one, target in references[name] if target in tables]
            self._ties[name] += self._typed_ties(name, seen)
        while self._follow_links():
            pass
        for name, base in histories.items():
            self._ties[name] = list(self._copied_ties(name, base)) or self._ties[name]

    def subject(self, name: str) -> str | None:
        return self._subjects.get(name)

    def columns(self, name: str) -> dict[str, PersonalColumn]:
        found = self._found.personal[name]
        is_about_people = name in self._subjects or any(c.is_certain for c in found.values())
        return dict(found) if is_about_people else {}

    def decisions(self, name: str) -> Iterator[DraftedDecision]:
        columns, ties, table = self.columns(name), self._ties[name], self._tables[name]
        is_doubtful, reason = self._found.is_doubtful(name), self._found.reasons.get(name)
        evidence = [reason] if reason and not is_doubtful else []
        evidence += [f"`{n}` looks like {c.holds}, by {c.told_by}." for n, c in columns.items()]
        evidence += [_told(name, tie) for tie in ties]
        warnings = [reason] if reason and is_doubtful else []
        for tie in (tie for tie in ties if len(tie.path) == 1 and self._is_customers(tie)):
            if (
                not tie.reference
                and tie.blank
                and all(t.blank for t in ties)
                and name not in self._subjects
            ):
                warnings.append(
                    f"If a row is that {tie.subject}'s own by {listed(tie.by)}, remove `blank`."
                )
        covered = {column for tie in ties for column in tie.blank or columns}
        if left := [n for n, column in columns.items() if column.is_certain and n not in covered]:
            warnings.append(
                f"{listed(left)} may be personal, and erasure will not reach it. If it is, say "
                "whose under `personal_data`, or `exclude` it."
            )
        if evidence:
            yield DraftedDecision(
                "personal_data", [self._rule(name, tie) for tie in ties], evidence, warnings
            )
        if named := [n for n in table.key.columns if n in columns and table.columns[n] != "text"]:
            yield DraftedDecision(
                "personal_key", True, [f"`{named[0]}` says something of the person."]
            )
        own = [tie for tie in ties if not (tie.reference and len(tie.path) > 1)]
        if any(self._erases_books(name, t) for t in own) and not any(map(self._is_held_above, own)):
            yield from hold_decisions(table)

    def _erases_books(self, name: str, tie: _Tie) -> bool:
        """A ledger entry needs its counterparty, and an invoice its lines."""
        if not tie.path or (tie.blank and not self._is_customers(tie)):
            return False
        tables = [self._tables[one] for one in (name, *tie.path[:-1])]
        return any(is_of_books(table) and table.has_figures for table in tables)

    def _is_held_above(self, tie: _Tie) -> bool:
        """Whether the row is held with one on its path, as a line is with its invoice."""

        def is_held(name: str) -> bool:
            if spec := self._kept.get(name):
                return bool(spec.legal_hold)
            table = self._tables[name]
            is_dated = any(decision.value for decision in hold_decisions(table))
            return is_of_books(table) and table.has_figures and is_dated

        return any(map(is_held, tie.path[:-1]))

    def _typed_ties(self, name: str, seen: list[tuple[TypedReference, str]]) -> list[_Tie]:
        """A note goes with what it is about. Any other row only loses its reference."""
        table, ties = self._tables[name], []
        is_note = is_annotation(table)
        for target in (
            t for t in self._subjects if is_note and len(self._tables[t].key.columns) == 1
        ):
            seen += [(one, target) for one in by_convention(seen, self._tables, target)]
        for reference, target in dict.fromkeys(seen):
            by = (reference.column,)
            if subject := self._subjects.get(target):
                blank = () if is_note or reference.column in table.key.columns else by
                ties.append(_Tie(subject, by, (target,), blank, reference=reference))
            elif is_note and target != name and not self._leads_to(target, name):
                owners = {t.subject: t for t in self._ties[target] if not t.blank}.values()
                ties += [
                    _Tie(tie.subject, by, (target, *tie.path), reference=reference)
                    for tie in owners
                    if self._can_lead(target, tie.subject)
                ]
        return ties

    def _copied_ties(self, name: str, base: str) -> Iterator[_Tie]:
        """A past version is whoever's the row was then."""
        table = self._tables[name]
        for tie in (tie for tie in self._ties[base] if table.columns.keys() >= set(tie.by)):
            blank = tuple(column for column in tie.blank if column in table.columns)
            yield replace(tie, path=tie.path or (base,), blank=blank)

    def _rule(self, name: str, tie: _Tie) -> dict[str, Any]:
        rule: dict[str, Any] = {"subject": tie.subject, "by": list(tie.by)}
        rule |= {"through": tie.path[0]} if len(tie.path) > 1 else {}
        rule |= tie.reference.settings if tie.reference else {}
        found = self._found.personal[name].get(tie.by[-1])
        if found and not tie.path and self._tables[name].columns[tie.by[-1]] == "text":
            rule |= {"id_kind": ID_KINDS[found.holds]} if found.holds in ID_KINDS else {}
        return rule | ({"blank": list(tie.blank)} if tie.blank else {})

    def _is_customers(self, tie: _Tie) -> bool:
        return self._found.role(tie.path[-1]) == "customer"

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
        if link.by[-1] in self._tables[name].key.columns:
            return True
        role = self._found.role(link.table)
        if not link.is_plain or role == "supplier":
            return False
        # Without one of its lines, another's document would no longer add up.
        is_line = any(k.is_named_after and k.table != link.table for k in self._links[name])
        is_document = name not in self._subjects and (link.is_required or not is_line)
        return link.is_named_after or (
            role == "customer" and is_document and not self._is_shared(name)
        )

    def _is_shared(self, name: str) -> bool:
        """A company that keeps the books is a party too, but its books are not that party's."""
        often = max(_FEWEST_REFERRERS, _SHARE_OF_REFERRERS * len(self._tables))
        role = role_of(self._tables[name].table.name)
        return role == "organisation" or (role is None and self._referrers[name] >= often)

    def _follow_links(self) -> bool:
        """Extend the ties by one link, breadth first, so each table gets its shortest path."""
        found: dict[tuple[str, str], _Tie] = {}
        for name in (name for name in self._tables if name not in self._subjects):
            links = sorted(
                self._links[name], key=lambda k: (not k.is_named_after, not k.is_required)
            )
            for link in (link for link in links if link.table not in self._subjects):
                for tie in (tie for tie in self._ties[link.table] if not tie.blank):
                    if further := self._further(name, link, tie):
                        found.setdefault((name, tie.subject), further)
        for (name, _), tie in found.items():
            self._ties[name].append(tie)
        return bool(found)

    def _further(self, name: str, link: Link, tie: _Tie) -> _Tie | None:
        """The tie that a row inherits from the row that it refers to."""
        known = [t for t in self._ties[name] if t.subject == tie.subject]
        if name in (link.table, *tie.path) or any(t.by == link.by for t in known):
            return None
        if not self._can_lead(link.table, tie.subject) or self._leads_to(link.table, name):
            return None
        further = _Tie(tie.subject, link.by, (link.table, *tie.path), (), not link.is_declared)
        parent = self._tables[link.table]
        # A table such as `salesperson` stands for the subject in one of their roles.
        is_the_person = len(tie.path) == 1 and (
            tie.by == parent.key.columns or role_of(parent.table.name) in ("staff", "supplier")
        )
        is_part = link.is_in_key or (link.is_named_after and link.is_plain)
        # What is sent to an address need not be its owner's.
        is_open = not (is_the_person or self._found.is_detail(link.table) or self._is_shared(name))
        if is_part or (self._is_customers(tie) and is_open and (link.is_required or link.is_plain)):
            return further if all(t.blank for t in known) and self._can_go(name, further) else None
        is_free = not set(link.by) & set(self._tables[name].key.columns)
        return replace(further, blank=link.by) if is_the_person and is_free else None

    def _can_go(self, name: str, tie: _Tie) -> bool:
        """A part of the books that nothing can hold stays, unless it tells of a person."""
        can_be_held = "time" in self._tables[name].columns.values() or self._is_held_above(tie)
        return can_be_held or bool(self.columns(name)) or not self._erases_books(name, tie)

    def _leads_to(self, name: str, other: str) -> bool:
        parents = {tie.path[0] for tie in self._ties[name] if len(tie.path) > 1}
        return other in parents or any(self._leads_to(parent, other) for parent in parents)

    def _can_lead(self, name: str, subject: str) -> bool:
        if spec := self._kept.get(name):
            return bool(spec.rules_for(subject)) and spec.key == self._tables[name].key.columns
        return name in self._filed


def _told(name: str, tie: _Tie) -> str:
    if not tie.path:
        return f"Each row is one {tie.subject}, and erasing them deletes it."
    path: Sequence[str] = (f"{name} {listed(tie.by)}", *tie.path)
    guess = ", going by the column's name" if tie.is_guess else ""
    guess += f", as `{tie.reference.model}`" if tie.reference else ""
    effect = f"blanks {listed(tie.blank)}" if tie.blank else "deletes the row"
    return f"{' -> '.join(path)}{guess}. Erasing that {tie.subject} {effect}."
