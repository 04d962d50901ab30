"""Consistent reads of several tables: finds points that reflect the same source commits."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.errors import HistoryUnavailable, Outage, UsageError
from coexist_platform.core.point import Cut, Point, SourceCommit, When
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.read.in_transit import commits_in_transit, source_commit, unfinished
from coexist_platform.read.points import point_at, point_of
from coexist_platform.read.undo import is_from
from coexist_platform.table.stored import StoredTable


def common_points(ctx: Context, specs: Sequence[TableSpec], as_of: When | None) -> list[Point]:
    _require_comparable(ctx.ledger, specs)
    stores = list(map(ctx.store, specs))
    points, checkpoints, lacking = [], {}, []
    for stored in stores:
        earlier = None if as_of is None else point_at(stored, as_of)
        if (commit := stored.table.last_commit()) is None:
            raise unfinished(stored.name)
        points.append(earlier or point_of(commit))
        checkpoints[stored.name] = commit.checkpoint
        lacking += _first_commit_after(stored, commit.checkpoint, points[-1])
    source = specs[0].source_name
    try:
        lacking += commits_in_transit(ctx, source, checkpoints)
    except Outage:
        for stored in stores:
            lacking += _last_commits(stored, checkpoints[stored.name], source)
    if not lacking:
        return points
    first = min(lacking, key=lambda commit: commit.position)
    return [
        _cut(stored, checkpoints[stored.name], source, point, first)
        for stored, point in zip(stores, points, strict=True)
    ]


def _require_comparable(ledger: Ledger, specs: Sequence[TableSpec]) -> None:
    if len({spec.source_name for spec in specs}) != 1 or any(s.has_several_sources for s in specs):
        cause = "Only the tables of one source have commits in common."
        raise UsageError("A read of several tables", cause, "Name tables that have just that one.")
    letters = ledger.dead_letters.open_counts()
    for spec in specs:
        if letters.get(spec.name):
            cause = "It has dead letters, so it cannot agree with the others."
            remedy = "Replay or discard them; see `coexist dead-letters`."
            raise HistoryUnavailable(f"Table {spec.name}", cause, remedy)


def _first_commit_after(
    stored: StoredTable, checkpoint: Checkpoint, point: Point
) -> list[SourceCommit]:
    if point.sequence >= checkpoint.sequence:
        return []
    entries = stored.journal.entries(checkpoint, after=max(0, point.sequence - 1))
    if pc.all(entries["snapshot"][:2]).as_py():
        raise unfinished(stored.name)
    later = _streamed(entries.filter(pc.field("sequence") > point.sequence))
    return list(_commits(stored, later.sort_by("position")[:1]))


def _last_commits(
    stored: StoredTable, checkpoint: Checkpoint, source: str
) -> Iterator[SourceCommit]:
    """Without Kafka, assumes that each partition's last source commit may be incomplete."""
    streamed = _streamed(stored.journal.entries(checkpoint))
    partitions = {*checkpoint.stream(source).offsets, *streamed["partition"].unique().to_pylist()}
    for partition in partitions or [0]:
        if not (its := streamed.filter(pc.field("partition") == partition)):
            cause = "Its journal does not show how far it has come, and there is no Kafka to ask."
            raise HistoryUnavailable(stored.place, cause, "See `coexist status`.")
        yield from _commits(stored, its[-1:])


def _cut(
    stored: StoredTable, checkpoint: Checkpoint, source: str, point: Point, commit: SourceCommit
) -> Point:
    if stored.journal.horizon().may_hide(source, commit.time_ms):
        cause = "The last source commit that all the tables have reached is past its retention."
        raise HistoryUnavailable(stored.place, cause, "Let the others catch up.")
    # Positions from before the last snapshot may be of a database that has been restored since.
    snapshot = checkpoint.stream(source).snapshot
    start = snapshot.since_sequence if snapshot and snapshot.since_sequence < point.sequence else 0
    left_out = stored.journal.entries(
        checkpoint.but(sequence=point.sequence), is_from(commit), start
    )
    if pc.any(left_out["snapshot"]).as_py():
        raise unfinished(stored.name)
    after = left_out["sequence"][0].as_py() - 1 if len(left_out) else point.sequence
    return point.but(cut=Cut(commit=commit, after_sequence=after))


def _streamed(entries: pa.Table) -> pa.Table:
    return entries.filter(~pc.field("snapshot") & pc.field("position").is_valid())


def _commits(stored: StoredTable, entries: pa.Table) -> Iterator[SourceCommit]:
    for entry in entries.to_pylist():
        facts = entry["position"], entry["transaction"], entry["source_time_ms"]
        yield source_commit(stored.name, *facts)
