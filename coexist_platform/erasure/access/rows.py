"""Gathers one person's rows in a table, with their past versions and without others' values."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date

import pyarrow as pa

from coexist_platform.core.access import ExportedRow, PastVersion, Values
from coexist_platform.core.arrow import plain_values
from coexist_platform.core.names import KEY
from coexist_platform.core.point import from_ms
from coexist_platform.core.values import to_json
from coexist_platform.core.words import words
from coexist_platform.erasure.stored_rows import Found, current_rows, past_rows
from coexist_platform.privacy.matching import Match, SubjectMatcher
from coexist_platform.table.history import OP, RECORDED_FROM
from coexist_platform.table.journal.files import WRITTEN
from coexist_platform.table.stored import StoredTable


@dataclass
class _Row:
    current: Values | None = None
    versions: dict[str, PastVersion] = field(default_factory=dict)
    held_until: date | None = None
    left_out: set[str] = field(default_factory=set)

    def add(self, values: Values, written_ms: int | None = None) -> None:
        known = self.versions.get(repr(values))
        if known is None or (written_ms and not known.recorded_at):
            at = from_ms(written_ms) if written_ms else None
            self.versions[repr(values)] = PastVersion(values=values, recorded_at=at)

    def exported(self) -> ExportedRow:
        past = [version for version in self.versions.values() if version.values != self.current]
        past.sort(key=lambda version: version.recorded_at or from_ms(0))
        facts = {"held_until": self.held_until, "left_out": sorted(self.left_out)}
        return ExportedRow(current=self.current, past=past, **facts)


def exported_rows(store: StoredTable, matcher: SubjectMatcher) -> list[ExportedRow]:
    columns, found = matcher.checkpoint.columns, defaultdict[str, _Row](_Row)

    def theirs(rows: pa.Table) -> Iterator[tuple[int, _Row, Values, date | None]]:
        matches = defaultdict(list)
        for match in (match for match in matcher.on(rows) if not match.is_mention):
            matches[match.row].append(match)
        for n, its in matches.items():
            row, shown = found[rows[KEY][n].as_py()], _shown(matcher, its)
            row.left_out |= {column.name for column in columns} - shown
            plain = {c: plain_values(rows[c.name][n : n + 1], c.type)[0] for c in columns}
            values = {
                c.name: to_json(value, c.type) for c, value in plain.items() if c.name in shown
            }
            yield n, row, values, its[0].held_until

    for rows in current_rows(store, matcher, columns):
        for _, row, values, held_until in theirs(rows):
            row.current, row.held_until = values, held_until
    for piece in past_rows(store, matcher, columns):
        for n, row, values, _ in theirs(piece.rows):
            if not _has_only_key(piece, n):
                row.add(values, _recorded_ms(piece, n))
    for _, row, values, _ in theirs(store.conflicts.read(matcher.checkpoint)):
        row.add(values)
    ordered = (found[key] for key in sorted(found, key=lambda key: (len(key), key)))
    return [row.exported() for row in ordered if row.current or row.versions]


def _shown(matcher: SubjectMatcher, matches: Sequence[Match]) -> set[str]:
    """A row that erasure would only blank is somebody else's, apart from those columns."""
    ours = list(map(matcher.rule_of, matches))
    own = {name for rule in ours for name in (*rule.blank, *(c.name for c in rule.telling))}
    others = [rule for rule in matcher.rules if rule not in ours]
    hidden = {name for rule in others for name in rule.blank}
    hidden |= {c.name for rule in others if not rule.declared.through for c in rule.by}
    # As `recipient_email` is, beside a `recipient_id` that is not theirs.
    parties = {words(c.name)[0] for rule in others if not rule.declared.through for c in rule.by}
    parties -= {words(name)[0] for name in own}
    hidden |= {c.name for c in matcher.checkpoint.columns if words(c.name)[0] in parties}
    is_theirs = any(rule.is_own_record or not rule.blank for rule in ours)
    rest = matcher.checkpoint.columns if is_theirs else matcher.checkpoint.key_columns
    return own | ({column.name for column in rest} - hidden)


def _has_only_key(piece: Found, n: int) -> bool:
    """As a delete in the history has, and an erasure's in the journal."""
    if piece.entries is not None:
        return piece.image != "after" and bool(piece.entries["erased"][n].as_py())
    return OP in piece.rows.column_names and piece.rows[OP][n].as_py() == "delete"


def _recorded_ms(piece: Found, n: int) -> int | None:
    ms: int | None = None
    if piece.entries is not None and piece.image == "after":
        ms = piece.entries[WRITTEN][n].as_py()
    elif RECORDED_FROM in piece.rows.column_names:
        ms = piece.rows[RECORDED_FROM][n].value
    return ms
