"""Decides which rows belong to an erased person, and whether to delete, blank or keep them.

Ingest, erasure and verification share this one matcher, so they cannot disagree.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from datetime import date
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import stored_type
from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.keys import whole_keys
from coexist_platform.core.masks import among
from coexist_platform.core.names import KEY
from coexist_platform.ledger.suppressions import SuppressedKey, SuppressionList
from coexist_platform.privacy.rules import (
    Hold,
    Rule,
    declared_column,
    is_number,
    key_scope,
    key_texts,
)
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.translations import with_new_keys


class Match(NamedTuple):
    row: int
    erasure: int
    blank: tuple[str, ...]
    """The columns to set to null. If empty, the row is to be deleted."""
    held_until: date | None
    is_exposed: bool
    """Whether the row still has data that should have been erased."""
    link: str

    @property
    def dooms(self) -> bool:
        return self.is_exposed and not self.blank


class SubjectMatcher:
    """Matches one table's rows. Raises UsageError if its table file names unusable columns."""

    def __init__(
        self, project: Project, spec: TableSpec, checkpoint: Checkpoint, listed: SuppressionList
    ) -> None:
        self.spec = spec
        self.checkpoint = checkpoint
        self.listed = listed
        self._tables = set(project.names)
        self._rules = [Rule.of(project, spec, checkpoint, rule) for rule in spec.personal_data]
        self._hold = Hold.of(project, spec, checkpoint)
        self._key_scope = key_scope(spec.name, checkpoint.layout.key)
        self._keys = {self._key_scope: checkpoint.key_columns} if checkpoint.layout.key else {}
        for names in filter(None, (stream.source_key for stream in checkpoint.streams.values())):
            columns = [declared_column(spec, checkpoint, name) for name in names]
            self._keys[key_scope(spec.name, names)] = columns

    @property
    def telling_columns(self) -> list[Column]:
        """The columns that determine a row's data subject and legal hold."""
        groups = [
            *(rule.by for rule in self._rules),
            *self._keys.values(),
            [self._hold and self._hold.column],
        ]
        return list(dict.fromkeys(column for group in groups for column in group if column))

    @property
    def needed_columns(self) -> list[Column]:
        blanked = [
            c for c in self.checkpoint.columns if any(c.name in r.blank for r in self._rules)
        ]
        return list(dict.fromkeys([*self.telling_columns, *blanked]))

    @property
    def has_personal_key(self) -> bool:
        if self.spec.personal_key is not None:
            return self.spec.personal_key
        return any(not is_number(column) for column in self.checkpoint.key_columns)

    def with_list(self, listed: SuppressionList) -> Self:
        (other := copy(self)).listed = listed
        return other

    def is_told_by(self, columns: Collection[Column]) -> bool:
        """Whether these columns are enough to identify a row's data subject."""
        return all(column in columns for rule in self._rules for column in rule.by)

    def blanked_for(self, erasure: int) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for rule in self._rules_of(erasure) for name in rule.blank))

    def deletes_for(self, erasure: int) -> bool:
        return any(not rule.blank for rule in self._rules_of(erasure))

    def on(self, rows: pa.Table) -> list[Match]:
        """Matches rows that have an erased id, or have a suppressed key and name nobody else.

        A row that a module created also matches by its generated key, even once renumbered.
        """
        found: list[tuple[int, int, Rule]] = []
        for rule in self._rules:
            if rule.subject in self.listed.subjects.values():
                for known_as in (rows, *self._as_born(rows, rule.modules)):
                    found += ((row, erasure, rule) for row, erasure in self._named(rule, known_as))
        found += self._unlinked(rows)
        numbers = list({row for row, _, _ in found})
        held = self._hold.last_days(rows, numbers) if self._hold else dict.fromkeys(numbers)
        matches = {
            Match(
                row,
                erasure,
                rule.blank,
                held[row],
                not held[row] and rule.has_work(rows, row),
                rule.link,
            )
            for row, erasure, rule in found
        }
        return sorted(matches, key=lambda match: match[:3])

    def on_keys(self, texts: Sequence[str | None] | pa.ChunkedArray) -> list[SuppressedKey]:
        """Matches record keys that come without a row, as in an index."""
        return self._find(self._key_scope, texts)

    def on_source_keys(self, source: str, texts: pa.ChunkedArray) -> list[SuppressedKey]:
        names = self.checkpoint.stream(source).source_key or self.checkpoint.layout.key
        return self._find(key_scope(self.spec.name, names), texts)

    def own_key(self, text: str, erasure: int) -> SuppressedKey:
        return SuppressedKey(self._key_scope, text, erasure)

    def keys_of(self, rows: pa.Table, matches: Sequence[Match]) -> set[SuppressedKey]:
        chosen = rows.take(pa.array([match.row for match in matches], pa.int64()))
        return {
            SuppressedKey(scope + link, text, match.erasure)
            for scope, columns in self._keys.items()
            for match, text in zip(matches, key_texts(chosen, columns).to_pylist(), strict=True)
            if text is not None
            for link in {"", match.link}
        }

    @property
    def holds_people(self) -> bool:
        """Whether a row is the person's own record, rather than one that refers to them."""
        return any(rule.is_key for rule in self._rules)

    def ids_of(self, rows: pa.Table, matches: Sequence[Match]) -> set[SuppressedKey]:
        """All ids of the person's own records, since other tables may refer to any of them."""
        chosen = rows.take(pa.array([match.row for match in matches], pa.int64()))
        return {
            SuppressedKey(rule.scope, text, match.erasure)
            for rule in self._rules
            if rule.is_key
            for known_as in (chosen, *self._as_born(chosen, rule.modules))
            for match, text in zip(matches, rule.named_in(known_as).to_pylist(), strict=True)
            if text and rule.link == match.link and rule in self._rules_of(match.erasure)
        }

    def born_theirs(self, rows: pa.Table) -> list[Match]:
        """Matches by generated key only, since a row may carry an erased id by mistake."""
        born = {
            (row, erasure, rule.link)
            for rule in self._rules
            for as_born in self._as_born(rows, rule.modules)
            for row, erasure in self._named(rule, as_born)
        }
        return [c for c in self.on(rows) if (c.row, c.erasure, c.link) in born] if born else []

    def has_made_up_key(self, row: pa.Table) -> bool:
        return any(rule.is_made_up(row).all() for rule in self._rules)

    def is_new_register_key(self, entry: SuppressedKey) -> bool:
        """Whether this entry would suppress a module's row that is not suppressed yet."""
        rules = [rule for rule in self._rules if rule.modules]
        scopes = {
            scope for r in rules for scope in (r.scope, self._key_scope, self._key_scope + r.link)
        }
        return entry.scope in scopes and not any(self._find(r.scope, [entry.text]) for r in rules)

    def _named(self, rule: Rule, rows: pa.Table) -> Iterator[tuple[int, int]]:
        for row, erasures in self.listed.find(rule.scope, rule.named_in(rows)).items():
            yield from ((row, n) for n in erasures if self.listed.subjects[n] == rule.subject)

    def _as_born(self, rows: pa.Table, modules: Sequence[str]) -> Iterator[pa.Table]:
        """The rows with the generated keys that each module's rows would be given."""
        key = self.checkpoint.key_columns
        for rank, module in enumerate(modules):
            own = [self.checkpoint.column(name) for name in self.spec.sources[module].own_key]
            if len(key) == 1 and all(column and column.name in rows.column_names for column in own):
                columns = list(filter(None, own))
                keyless = rows.select([column.name for column in columns if column not in key])
                keyless = keyless.append_column(
                    key[0].name, pa.nulls(len(rows), stored_type(key[0].type))
                )
                yield with_new_keys(keyless, key, columns, module, rank)

    def listed_keys(self, rows: pa.Table) -> set[SuppressedKey]:
        """The rows' keys that are suppressed, whoever the rows belong to now."""
        return {
            key
            for scope, columns in self._keys.items()
            for link in {"", *(rule.link for rule in self._rules)}
            for key in self._find(scope + link, key_texts(rows, columns))
        }

    def passed_on(self, rows: pa.Table, match: Match) -> bool:
        """Whether this later version of a matched row belongs to someone else."""
        rules = [rule for rule in self._rules_of(match.erasure) if rule.link == match.link]
        return not any(r.declared.own_record or r.names_nobody(rows).all() for r in rules)

    def _find(
        self, scope: str, texts: Sequence[str | None] | pa.ChunkedArray
    ) -> list[SuppressedKey]:
        array = texts if isinstance(texts, pa.ChunkedArray) else pa.array(texts, pa.string())
        found = self.listed.find(scope, array)
        return [
            SuppressedKey(scope, array[n].as_py(), erasure) for n in found for erasure in found[n]
        ]

    def _unlinked(self, rows: pa.Table) -> Iterator[tuple[int, int, Rule]]:
        for rule in self._rules:
            theirs = {n for n, subject in self.listed.subjects.items() if subject == rule.subject}
            by_key_alone = theirs if rule.declared.own_record else theirs & self._orphaned(rule)
            is_nameless = rule.names_nobody(rows)
            numbers = np.flatnonzero(is_nameless | bool(by_key_alone))
            for scope, columns in self._keys.items() if theirs and len(numbers) else ():
                keys = key_texts(rows, columns)
                if scope == self._key_scope and KEY in rows.column_names:
                    keys = pc.coalesce(key_texts(rows, columns, whole_keys), rows[KEY])
                keys = keys if len(numbers) == len(keys) else keys.take(numbers)
                for n, erasures in self.listed.find(scope + rule.link, keys).items():
                    row = int(numbers[n])
                    concerned = erasures & (theirs if is_nameless[row] else by_key_alone)
                    yield from ((row, erasure, rule) for erasure in concerned)

    def _orphaned(self, rule: Rule) -> set[int]:
        """Erasures that listed the parent table's keys before it was renamed or rekeyed."""
        if not rule.declared.through:
            return set()
        tables = {scope: scope.split(":")[1] for scope in self.listed.scopes if scope[:4] == "key:"}
        former = (
            s for s, t in tables.items() if t == rule.declared.through or t not in self._tables
        )
        listing = {erasure for scope in former for erasure in self.listed.scopes[scope]}
        return listing - self.listed.scopes.get(rule.scope, set())

    def _rules_of(self, erasure: int) -> list[Rule]:
        return [rule for rule in self._rules if rule.subject == self.listed.subjects[erasure]]


def blanked(rows: pa.Table, matches: Iterable[Match]) -> pa.Table:
    emptied = defaultdict(set)
    for match in matches:
        for name in match.blank if match.is_exposed else ():
            emptied[name].add(match.row)
    for name in emptied.keys() & set(rows.column_names):
        kept = pa.array(np.arange(len(rows)), mask=among(len(rows), emptied[name]))
        rows = rows.set_column(rows.schema.get_field_index(name), name, rows[name].take(kept))
    return rows
