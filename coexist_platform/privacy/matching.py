"""Decides which rows belong to an erased person, and whether to delete, blank or keep them.

Ingest, erasure and verification share this one matcher, so they cannot disagree.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from datetime import date
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import stored_type
from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.keys import whole_keys
from coexist_platform.core.masks import Numbers, among, to_mask
from coexist_platform.core.names import KEY
from coexist_platform.ledger.suppressions import MENTION, SuppressedKey, SuppressionList
from coexist_platform.privacy.holds import Hold, hold_prefix, listed_holds
from coexist_platform.privacy.mentions import ListedMentions
from coexist_platform.privacy.phrases import redacted
from coexist_platform.privacy.rules import (
    Rule,
    awaited_columns,
    declared_column,
    is_number,
    key_scope,
    key_texts,
    listable,
    parent_links,
)
from coexist_platform.project.clock import trusted_now
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.translations import with_new_keys

_MENTION = "mention"


class Match(NamedTuple):
    row: int
    erasure: int
    blank: tuple[str, ...]
    """The columns to set to null, or the one with a mention. If empty, the row is to be deleted."""
    held_until: date | None
    is_exposed: bool
    """Whether the row still has data that should have been erased."""
    link: str
    to_redact: frozenset[str] = frozenset()

    @property
    def dooms(self) -> bool:
        return self.is_exposed and not self.blank

    @property
    def is_mention(self) -> bool:
        """The row is not the person's. Its text has their name, address or number."""
        return self.link == _MENTION


class SubjectMatcher:
    """Matches one table's rows. Raises UsageError if its table file names unusable columns."""

    def __init__(
        self, project: Project, spec: TableSpec, checkpoint: Checkpoint, listed: SuppressionList
    ) -> None:
        self.spec = spec
        self.checkpoint = checkpoint
        self.listed = listed
        self._project = project
        self._tables = set(project.names)
        self.mentions = ListedMentions(spec, checkpoint, listed)
        awaited = awaited_columns(spec, checkpoint).keys()
        rules = (rule for rule in spec.personal_data if awaited.isdisjoint(rule.telling))
        self.rules = [Rule.of(project, spec, checkpoint, rule) for rule in rules]
        self._hold = Hold.of(project, spec, checkpoint)
        self._key_scope = key_scope(spec.name, checkpoint.layout.key)
        self._keys = {self._key_scope: checkpoint.key_columns} if checkpoint.layout.key else {}
        for names in filter(None, (stream.source_key for stream in checkpoint.streams.values())):
            columns = [declared_column(spec, checkpoint, name) for name in names]
            self._keys[key_scope(spec.name, names)] = columns

    @property
    def telling_columns(self) -> list[Column]:
        """The columns that determine a row's data subject, legal hold and mentions."""
        groups: list[Sequence[Column]] = [
            *(rule.telling for rule in self.rules),
            self.mentions.columns,
            *self._keys.values(),
            [self._hold.column] if self._hold else [],
        ]
        return list(dict.fromkeys(column for group in groups for column in group))

    @property
    def needed_columns(self) -> list[Column]:
        names = {name for rule in self.rules for name in (*rule.blank, *rule.blank_if_held)}
        blanked = [column for column in self.checkpoint.columns if column.name in names]
        return list(dict.fromkeys([*self.telling_columns, *blanked]))

    @property
    def terms(self) -> str:
        """Equal for two matchers that look for the same thing, given the same ids and keys."""
        mentions = bool(self.mentions.columns) and self.listed.size(MENTION)
        return repr((self.spec.personal_data, [c.name for c in self.telling_columns], mentions))

    @property
    def has_personal_key(self) -> bool:
        if self.spec.personal_key is not None:
            return self.spec.personal_key
        return any(not is_number(column) for column in self.checkpoint.key_columns)

    def with_list(self, listed: SuppressionList) -> Self:
        (other := copy(self)).listed = listed
        other.mentions = ListedMentions(self.spec, self.checkpoint, listed)
        return other

    def without_mentions(self) -> Self:
        (other := copy(self)).mentions = copy(self.mentions)
        other.mentions.columns = []
        return other

    def is_told_by(self, columns: Collection[Column]) -> bool:
        """Whether these columns are enough to identify a row's data subject."""
        return all(column in columns for rule in self.rules for column in rule.telling)

    def blanked_for(self, erasure: int) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for rule in self._rules_of(erasure) for name in rule.blank))

    def blanked_if_held(self, erasure: int) -> tuple[str, ...]:
        rules = self._rules_of(erasure)
        return tuple(dict.fromkeys(name for rule in rules for name in rule.blank_if_held))

    def rule_of(self, match: Match) -> Rule:
        return next(rule for rule in self._rules_of(match.erasure) if rule.link == match.link)

    def takes(self, match: Match, column: str) -> bool:
        """Whether that column of the row is the person's, so that it cannot mention them."""
        return not (blank := self.rule_of(match).blank) or column in blank

    def deletes_for(self, erasure: int) -> bool:
        return any(not rule.blank for rule in self._rules_of(erasure))

    def on(self, rows: pa.Table) -> list[Match]:
        """Matches rows that have an erased id, or have a suppressed key and name nobody else.

        A row that a module created also matches by its generated key, even once renumbered.
        """
        found = set(self._owned(rows))
        matches = set(self._judged(rows, found) if found else ())
        mentions, owned = list(self.mentions.on(rows)), defaultdict(list)
        for match in matches if mentions else ():
            owned[match.row, match.erasure].append(match)
        for row, erasure, column, phrases in mentions:
            if not any(self.takes(match, column) for match in owned[row, erasure]):
                matches.add(Match(row, erasure, (column,), None, bool(phrases), _MENTION, phrases))
        return sorted(matches, key=lambda match: match[:3])

    def suspects(self, rows: pa.Table) -> Numbers:
        """The rows that can match, told by `telling_columns`. `on` may need their stored key."""
        is_suspect = among(len(rows), (match.row for match in self.on(rows)))
        for name in (column.name for column in self.checkpoint.key_columns):
            is_suspect |= to_mask(rows[name].is_null()) if name in rows.column_names else True
        return np.flatnonzero(is_suspect)

    def on_keys(self, texts: Sequence[str | None] | pa.ChunkedArray) -> list[SuppressedKey]:
        """Matches record keys that come without a row, as in an index."""
        return self._find(self._key_scope, texts)

    def record_keys(self, entries: Collection[SuppressedKey]) -> set[str] | None:
        """The keys of the rows that these entries list. None if a source's key may list more."""
        if len(self._keys) > 1:
            return None
        return {entry.text for entry in entries if entry.scope == self._key_scope}

    def on_source_keys(self, source: str, texts: pa.ChunkedArray) -> list[SuppressedKey]:
        names = self.checkpoint.stream(source).source_key or self.checkpoint.layout.key
        return self._find(key_scope(self.spec.name, names), texts)

    def own_key(self, text: str, erasure: int) -> SuppressedKey:
        return SuppressedKey(self._key_scope, text, erasure)

    def keys_of(self, rows: pa.Table, matches: Sequence[Match]) -> set[SuppressedKey]:
        owned = [match for match in matches if not match.is_mention]
        cells = [(c.row, c.erasure, c.blank[0]) for c in matches if c.is_mention]
        chosen = matched_rows(rows, owned)
        return {
            SuppressedKey(scope + link, text, match.erasure)
            for scope, columns in self._keys.items()
            for match, text in zip(owned, key_texts(chosen, columns).to_pylist(), strict=True)
            if text is not None
            for link in {"", match.link}
        } | self.mentions.keys_of(rows, cells)

    @property
    def hold_prefix(self) -> str:
        return hold_prefix(self._key_scope)

    def holds_of(self, rows: pa.Table, matches: Sequence[Match]) -> set[SuppressedKey]:
        """Entries for the held rows, by which the rows that are reached through them are held."""
        held = [match for match in matches if match.held_until]
        return {
            SuppressedKey(f"{self.hold_prefix}{match.held_until}", text, match.erasure)
            for match, text in zip(held, self._own_keys(rows, held).to_pylist(), strict=True)
            if text is not None
        }

    def listed_holds(self, rows: pa.Table, matches: Sequence[Match]) -> set[SuppressedKey]:
        keys, whose = self._own_keys(rows, matches), [[match.erasure] for match in matches]
        return {entry for _, _, entry in listed_holds(self.listed, self._key_scope, keys, whose)}

    @property
    def holds_people(self) -> bool:
        """Whether a row is the person's own record, rather than one that refers to them."""
        return any(rule.is_key for rule in self.rules)

    def ids_of(self, rows: pa.Table, matches: Sequence[Match]) -> set[SuppressedKey]:
        """All ids of the person's own records, since other tables may refer to any of them."""
        chosen = matched_rows(rows, matches)
        return {
            SuppressedKey(scope, str(text), match.erasure)
            for rule in self.rules
            if rule.is_key
            for known_as in (chosen, *self._as_born(chosen, rule.modules))
            for named in rule.named_in(known_as)
            for match, text in zip(matches, named.ids.to_pylist(), strict=True)
            if text is not None
            and rule.link == match.link
            and rule in self._rules_of(match.erasure)
            for scope in (rule.scope, rule.text_scope)
        }

    def spellings(self, rows: pa.Table, matches: Sequence[Match]) -> set[tuple[int, str]]:
        """Each way in which an erased id is written in these rows, with its erasure."""
        chosen, found = matched_rows(rows, matches), set()
        for rule in (rule for rule in self.rules if not rule.declared.through):
            forms = rule.named_in(chosen)
            for form in forms:
                for n, erasures in self.listed.find(rule.scope, form.ids).items():
                    found |= {(erasure, str(forms[0].ids[n].as_py())) for erasure in erasures}
        return found

    def born_theirs(self, rows: pa.Table) -> list[Match]:
        """Matches by generated key only, since a row may carry an erased id by mistake."""
        born = {
            (row, erasure, rule.link)
            for rule in self.rules
            for as_born in self._as_born(rows, rule.modules)
            for row, erasure in self._named(rule, as_born)
        }
        return [c for c in self.on(rows) if (c.row, c.erasure, c.link) in born] if born else []

    def has_made_up_key(self, row: pa.Table) -> bool:
        return any(rule.is_made_up(row).all() for rule in self.rules)

    def is_new_register_key(self, entry: SuppressedKey) -> bool:
        """Whether this entry would suppress a module's row that is not suppressed yet."""
        rules = [rule for rule in self.rules if rule.modules]
        scopes = {
            scope
            for r in rules
            for scope in (r.scope, r.text_scope, self._key_scope, self._key_scope + r.link)
        }
        return entry.scope in scopes and not any(self._find(r.scope, [entry.text]) for r in rules)

    def _owned(self, rows: pa.Table) -> Iterator[tuple[int, int, int]]:
        """Row, erasure and the rule's position."""
        for number, rule in enumerate(self.rules):
            if theirs := self.listed.erasures_of(rule.subject):
                found = self._unlinked(rule, rows, theirs)
                for known_as in (rows, *self._as_born(rows, rule.modules)):
                    found = chain(found, self._named(rule, known_as))
                yield from ((row, erasure, number) for row, erasure in found)

    def _judged(self, rows: pa.Table, found: set[tuple[int, int, int]]) -> Iterator[Match]:
        held = self._last_days(rows, found)
        for row, erasure, number in found:
            rule, until = self.rules[number], held.get((row, erasure))
            blank = (rule.blank_if_held or rule.blank) if until else rule.blank
            has_values = any(rows[n][row].is_valid for n in blank if n in rows.column_names)
            is_exposed = has_values if blank else True
            is_exposed &= not until or bool(rule.blank_if_held)
            yield Match(row, erasure, blank, until, is_exposed, rule.link)

    def _last_days(
        self, rows: pa.Table, found: set[tuple[int, int, int]]
    ) -> dict[tuple[int, int], date]:
        """By row and erasure: the later of the row's own hold and that of any parent's."""
        erasures = defaultdict(set)
        for row, erasure, _ in found:
            erasures[row].add(erasure)
        numbers = sorted(erasures)
        own = self._hold.last_days(rows, numbers) if self._hold else {}
        holds = [(day, row, erasure) for row, erasure, _ in found if (day := own.get(row))]
        for rule in self.rules:
            is_part = rule.declared.through and rule.declared.held_with_parent
            for named in rule.named_in(rows.take(numbers)) if is_part else ():
                whose = [erasures[numbers[n]] for n in named.rows]
                for n, day, entry in listed_holds(self.listed, rule.scope, named.ids, whose):
                    holds += [(day, numbers[named.rows[n]], entry.erasure)] * (day >= self._today)
        return {(row, erasure): day for day, row, erasure in sorted(holds)}

    @cached_property
    def _today(self) -> date:
        return trusted_now(self._project).date()

    def _own_keys(self, rows: pa.Table, matches: Sequence[Match]) -> pa.ChunkedArray:
        chosen = matched_rows(rows, matches)
        if key := self.checkpoint.key_columns:
            return key_texts(chosen, key)
        return pa.chunked_array([pa.nulls(len(chosen), pa.string())])

    def _named(self, rule: Rule, rows: pa.Table) -> Iterator[tuple[int, int]]:
        for named in rule.named_in(rows):
            found = self.listed.find(rule.scope, named.ids)
            if found and rule.declared.through:
                found = self._owning_parents(rule, named.ids, found)
            for n, erasures in found.items():
                theirs = (e for e in erasures if self.listed.subjects[e] == rule.subject)
                yield from ((int(named.rows[n]), erasure) for erasure in theirs)

    def _owning_parents(
        self, rule: Rule, keys: pa.ChunkedArray, found: dict[int, set[int]]
    ) -> dict[int, set[int]]:
        """Without the erasures for which the parent is somebody else's row that names them."""
        places, parent = list(found), self._project.table(rule.declared.through or "")

        def listed(links: Sequence[str]) -> set[tuple[int, int]]:
            hits = (self.listed.find(rule.scope + link, keys.take(places)) for link in links)
            return {(places[n], e) for its in hits for n, erasures in its.items() for e in erasures}

        owning, naming = parent_links(parent, rule.subject)
        only_named = listed(naming) - listed(owning) if naming else set()
        return {n: {e for e in its if (n, e) not in only_named} for n, its in found.items()}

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
            for link in {"", *(rule.link for rule in self.rules)}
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

    def _unlinked(self, rule: Rule, rows: pa.Table, theirs: set[int]) -> Iterator[tuple[int, int]]:
        by_key_alone = theirs if rule.declared.own_record else theirs & self._orphaned(rule)
        is_nameless = rule.names_nobody(rows)
        numbers = np.flatnonzero(is_nameless | bool(by_key_alone))
        for scope, columns in self._keys.items() if len(numbers) else ():
            names = (n for n in (KEY, *(c.name for c in columns)) if n in rows.column_names)
            chosen = rows.select(list(names))
            chosen = chosen if len(numbers) == len(rows) else chosen.take(numbers)
            keys = listable(chosen, columns) if chosen.num_columns else pa.array([], pa.string())
            if scope == self._key_scope and KEY in rows.column_names:
                keys = pc.coalesce(key_texts(chosen, columns, whole_keys), chosen[KEY])
            for n, erasures in self.listed.find(scope + rule.link, keys).items():
                row = int(numbers[n])
                concerned = erasures & (theirs if is_nameless[row] else by_key_alone)
                yield from ((row, erasure) for erasure in concerned)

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
        return [rule for rule in self.rules if rule.subject == self.listed.subjects[erasure]]


def is_concerned(spec: TableSpec, checkpoint: Checkpoint) -> bool:
    """An erasure also marks the checkpoint of each table that mentions its person."""
    return bool(spec.personal_data or checkpoint.erased_through)


def matched_rows(rows: pa.Table, matches: Iterable[Match]) -> pa.Table:
    """A row for each match, in their order."""
    return rows.take(pa.array([match.row for match in matches], pa.int64()))


def blanked(rows: pa.Table, matches: Iterable[Match]) -> pa.Table:
    """With the matched columns set to null, and the mentions redacted."""
    emptied, mentions = defaultdict(set), defaultdict[str, dict[int, frozenset[str]]](dict)
    for match in (match for match in matches if match.is_exposed):
        for name in (name for name in match.blank if name in rows.column_names):
            if match.is_mention:
                earlier = mentions[name].get(match.row, frozenset())
                mentions[name][match.row] = earlier | match.to_redact
            else:
                emptied[name].add(match.row)
    for name in emptied.keys() | mentions.keys():
        values, its, numbers = rows[name], mentions[name], np.arange(len(rows))
        edits = [redacted(values[row].as_py(), phrases) for row, phrases in its.items()]
        values = pa.chunked_array([*values.chunks, pa.array(edits, values.type)])
        numbers[list(its)] = np.arange(len(rows), len(values))
        kept = pa.array(numbers, mask=among(len(rows), emptied[name]))
        rows = rows.set_column(rows.schema.get_field_index(name), name, values.take(kept))
    return rows
