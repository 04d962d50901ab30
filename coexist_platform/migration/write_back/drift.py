"""How far a target differs from the register, in what others own, and the writes that end that."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.errors import UsageError
from coexist_platform.core.names import KEY
from coexist_platform.core.units import count
from coexist_platform.ingest.multisource.owners import Owners, with_handovers
from coexist_platform.joins.inputs import rows_through
from coexist_platform.migration.conflicts import open_conflicts
from coexist_platform.migration.reconciliation.digests import Digests
from coexist_platform.migration.reconciliation.source_rows import source_rows
from coexist_platform.migration.write_back.change import is_same
from coexist_platform.migration.write_back.owed import (
    Owed,
    OwedReader,
    Row,
    erased_matcher,
    plain_rows,
    rows_by_key,
)
from coexist_platform.migration.write_back.parents import is_made_up
from coexist_platform.migration.write_back.position import place_of
from coexist_platform.privacy.matching import SubjectMatcher
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.journal.conflicts import EXISTENCE


@dataclass
class Drift:
    different: int = 0
    missing: int = 0
    """Rows that the target lacks."""
    extra: int = 0
    """Rows that only the target has. They are never deleted."""

    def __str__(self) -> str:
        return (
            f"{count(self.different, 'row')} with other values, {self.missing:,} missing there, "
            f"and {self.extra:,} only there"
        )


def can_compare(ctx: Context, spec: TableSpec) -> bool:
    return bool(spec.source.root or ctx.sources.database(spec.source_name))


def require_comparable(ctx: Context, spec: TableSpec) -> None:
    if not can_compare(ctx, spec):
        remedy = f"Add `database` under `sources.{spec.source_name}` in resources/."
        raise UsageError(place_of(spec), "It cannot read the target, to compare it.", remedy)


def measure_drift(ctx: Context, spec: TableSpec) -> Drift:
    checkpoint, _ = with_handovers(spec, ctx.store(spec).checkpoint(), ctx.ledger)
    for _batch in drifted(ctx, spec, checkpoint, checkpoint.sequence, drift := Drift()):
        pass
    return drift


def drifted(
    ctx: Context, spec: TableSpec, checkpoint: Checkpoint, sequence: int, drift: Drift
) -> Iterator[list[Owed]]:
    """Against the register at that sequence. A row with an open conflict is left to a person."""
    store = ctx.store(spec)
    if not checkpoint.columns:
        return
    source, columns = source_rows(ctx, spec, checkpoint), checkpoint.columns
    names = [
        c.name
        for c in source.columns
        if c not in checkpoint.key_columns and c.name not in spec.source.own_key
    ]
    is_foreign = OwedReader(store, checkpoint, Owners(spec, checkpoint), names, None).is_foreign
    compared = [column for column in source.columns if column.name in names]
    digests = Digests(rows_through(store, sequence, columns), compared, store.locks.folder)
    disputed, there = set(open_conflicts(store)[1][KEY].to_pylist()), set[str | None]()
    now_ms, matcher = int(time.time() * 1000), erased_matcher(store, checkpoint)

    def owed(key: str, before: Row | None, after: Row, differing: set[str]) -> Owed:
        """Its sequence and time make its idempotency key, which a new row has to keep."""
        number = int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest())
        links = [after.get(name) for name in spec.source.own_key]
        is_new = None in links if links else is_made_up(after[checkpoint.key_columns[0].name], spec)
        return Owed([number], 0 if is_new and not before else now_ms, key, before, after, differing)

    for piece in source.pieces():
        others = piece.rows.filter(~digests.match(piece.rows))
        there |= {*others[KEY].to_pylist(), *(key for key, _ in piece.unreadable)}
        keys, batch = others[KEY].combine_chunks(), []
        found = rows_through(store, sequence, columns, keys) if len(keys) else ()
        ours = dict[str, Row | None]()
        for rows in found:
            ours |= _unerased(matcher, rows.filter(pc.is_in(rows[KEY], keys)), columns)
        for key, theirs in zip(keys.to_pylist(), plain_rows(others, columns), strict=True):
            if (row := ours.get(key)) is None:
                drift.extra += key not in ours and is_foreign(EXISTENCE, theirs)
                continue
            changed = (name for name in names if not is_same(row[name], theirs[name]))
            if differing := {name for name in changed if is_foreign(name, row)}:
                drift.different += 1
                before = row | {name: theirs[name] for name in differing}
                batch += [] if key in disputed else [owed(key, before, row, differing)]
        yield batch
    for rows in rows_through(store, sequence, columns) if digests.unmatched else ():
        batch = []
        lacking = rows.filter(~digests.were_matched(rows))
        for key, row in _unerased(matcher, lacking, columns).items():
            if row and key not in there and is_foreign(EXISTENCE, row):
                drift.missing += 1
                given = {name for name in names if is_foreign(name, row) or row[name] is not None}
                batch += [] if key in disputed else [owed(key, None, row, given)]
        yield batch


def _unerased(
    matcher: SubjectMatcher | None, rows: pa.Table, columns: Sequence[Column]
) -> dict[str, Row | None]:
    """None for a row that an erasure has touched, whose nulls are not the owner's."""
    touched = {match.row for match in matcher.on(rows)} if matcher and len(rows) else set()
    keyed = enumerate(rows_by_key([rows], columns).items())
    return {key: None if number in touched else row for number, (key, row) in keyed}
