"""How far a target differs from the register, in what others own, and the writes that end that."""

import hashlib
import time
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.errors import UsageError
from coexist_platform.core.names import KEY
from coexist_platform.core.units import count
from coexist_platform.ingest.multisource.owners import Owners, with_handovers
from coexist_platform.joins.inputs import rows_through
from coexist_platform.migration.conflicts import open_conflicts
from coexist_platform.migration.reconciliation.digests import Digests
from coexist_platform.migration.reconciliation.source_rows import source_rows
from coexist_platform.migration.write_back.change import is_same
from coexist_platform.migration.write_back.owed import Owed, OwedReader, Row, plain_rows
from coexist_platform.migration.write_back.parents import is_made_up
from coexist_platform.migration.write_back.position import place_of
from coexist_platform.privacy.matching import SubjectMatcher, is_concerned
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
    drift = Drift()
    for _ in drifted(ctx, spec, ctx.store(spec).checkpoint().sequence, drift):
        pass
    return drift


def drifted(ctx: Context, spec: TableSpec, sequence: int, drift: Drift) -> Iterator[list[Owed]]:
    """Against the register at that sequence. A row with an open conflict is left to a person."""
    store = ctx.store(spec)
    checkpoint, _ = with_handovers(spec, store.checkpoint(), ctx.ledger)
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
    now_ms = int(time.time() * 1000)

    def owed(key: str, before: Row | None, after: Row, differing: set[str]) -> Owed:
        """The first two make its idempotency key. A row's first insert has the same each time."""
        number = int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest())
        links = [after.get(name) for name in spec.source.own_key]
        is_new = None in links if links else is_made_up(after[checkpoint.key_columns[0].name], spec)
        return Owed([number], 0 if is_new and not before else now_ms, key, before, after, differing)

    for piece in source.pieces():
        others = piece.rows.filter(~digests.match(piece.rows))
        there |= {*others[KEY].to_pylist(), *(key for key, _ in piece.unreadable)}
        keys, batch = others[KEY].combine_chunks(), []
        found = rows_through(store, sequence, columns, keys) if len(keys) else ()
        ours = dict(
            pair
            for rows in found
            for pair in _unerased(ctx, spec, checkpoint, rows.filter(pc.is_in(rows[KEY], keys)))
        )
        for key, theirs in zip(keys.to_pylist(), plain_rows(others, columns), strict=True):
            if (row := ours.get(key)) is None:
                drift.extra += key not in ours and is_foreign(EXISTENCE, theirs)
            elif differing := {
                n for n in names if not is_same(row[n], theirs[n]) and is_foreign(n, row)
            }:
                drift.different += 1
                batch += (
                    []
                    if key in disputed
                    else [owed(key, row | {n: theirs[n] for n in differing}, row, differing)]
                )
        yield batch
    for rows in rows_through(store, sequence, columns) if digests.unmatched else ():
        batch = []
        for key, row in _unerased(ctx, spec, checkpoint, rows.filter(~digests.were_matched(rows))):
            if row and key not in there and is_foreign(EXISTENCE, row):
                drift.missing += 1
                given = {name for name in names if is_foreign(name, row) or row[name] is not None}
                batch += [] if key in disputed else [owed(key, None, row, given)]
        yield batch


def _unerased(
    ctx: Context, spec: TableSpec, checkpoint: Checkpoint, rows: pa.Table
) -> Iterator[tuple[str, Row | None]]:
    """None for a row that an erasure has touched, whose nulls are not the owner's."""
    touched = set[int]()
    if len(rows) and is_concerned(spec, checkpoint):
        matcher = SubjectMatcher(ctx.project, spec, checkpoint, ctx.ledger.suppressions.whole())
        touched = {match.row for match in matcher.on(rows)}
    for n, pair in enumerate(
        zip(rows[KEY].to_pylist(), plain_rows(rows, checkpoint.columns), strict=True)
    ):
        yield (pair[0], None) if n in touched else pair
