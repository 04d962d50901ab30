"""Finds the first source commit that some table may lack, in whole or in part."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.errors import HistoryUnavailable
from coexist_platform.core.masks import Numbers
from coexist_platform.core.point import Point, SourceCommit
from coexist_platform.read.arrivals import Arrivals
from coexist_platform.read.in_transit import is_fed_by, unfinished
from coexist_platform.sources.debezium.transactions import Transaction

_METADATA = "Set `provide.transaction.metadata=true` in the connector."
_SILENCE_MS = 600_000
"""Metadata that is this far behind the tables has been turned off."""


def cut_by_transactions(
    tables: Sequence[Arrivals], ended: Sequence[Transaction]
) -> list[Point] | None:
    """Compares what each table has with what the source says that each transaction changed.

    None if the metadata does not reach far enough to tell.
    """
    names = pa.array([transaction.id for transaction in ended])
    places = [_places(table, names, ended[0].time_ms) for table in tables]
    firsts = [_first_lacking(table, its, ended) for table, its in zip(tables, places, strict=True)]
    first = min(firsts + [place for table in tables for place in _places_to_come(table, ended)])
    newest_ms = max(pc.max(table.streamed["source_time_ms"]).as_py() or 0 for table in tables)
    if first < 0 or newest_ms > ended[-1].time_ms + _SILENCE_MS:
        return None
    snapshots = {table.snapshot for table in tables if table.snapshot}
    # A snapshot is ahead of the other tables, until their changes have come as far as its time.
    taken_ms = max((time_ms for _, time_ms in snapshots), default=0)
    is_one = len({position for position, _ in snapshots}) < 2 and not any(
        table.stream.snapshot and table.stream.snapshot.since_sequence for table in tables
    )
    if not is_one and ended[min(first, len(ended) - 1)].time_ms < taken_ms:
        raise unfinished(
            next(t for t in tables if t.snapshot and t.snapshot[1] == taken_ms).stored.name
        )
    left_out = [
        table.streamed.filter(its >= first) for table, its in zip(tables, places, strict=True)
    ]
    if first < len(ended):
        name, time_ms = ended[first].id, ended[first].time_ms
    elif open_entries := next(filter(len, left_out), None):
        name, time_ms = (open_entries[n][0].as_py() for n in ("transaction", "source_time_ms"))
    else:
        return [table.point for table in tables]
    points = [
        table.without_entries(entries["sequence"], name or "", time_ms or 0)
        for table, entries in zip(tables, left_out, strict=True)
    ]
    return list(filter(None, points)) if all(points) else None


def _places(table: Arrivals, names: pa.Array, first_ms: int) -> Numbers:
    """Each entry's transaction's place among these: -1 if before them, their count if after."""
    entries = table.streamed
    places = np.array(pc.index_in(entries["transaction"], names).fill_null(-1), np.int64)
    partitions = entries["partition"].to_numpy()
    is_recent = entries["source_time_ms"].fill_null(0).to_numpy() >= first_ms
    for partition in np.unique(partitions):
        its = np.flatnonzero(partitions == partition)
        # What follows an ended transaction, and is not among them, has yet to end.
        is_open = (np.maximum.accumulate(places[its]) >= 0) & (places[its] < 0)
        places[its[is_open if (places[its] >= 0).any() else is_recent[its]]] = len(names)
    return places


def _places_to_come(table: Arrivals, ended: Sequence[Transaction]) -> Iterator[int]:
    """The same for the changes that it is known to lack."""
    places = {transaction.id: place for place, transaction in enumerate(ended)}
    later = table.later.group_by("transaction").aggregate([("source_time_ms", "min")])
    origins = (event.origin for event in table.unread.values() if event)
    known = zip(
        later["transaction"].to_pylist(), later["source_time_ms_min"].to_pylist(), strict=True
    )
    for name, time_ms in (*known, *((one.transaction, one.time_ms) for one in origins)):
        yield places.get(name or "", -1 if (time_ms or 0) < ended[0].time_ms else len(ended))


def _first_lacking(table: Arrivals, places: Numbers, ended: Sequence[Transaction]) -> int:
    # A change that moves a row has two entries, and one record.
    entries = table.streamed.append_column("place", pa.array(places)).filter(places >= 0)
    records = entries.group_by(["place", "partition", "offset"]).aggregate([])["place"]
    counts = np.bincount(records.to_numpy(), minlength=len(ended) + 1)
    reached = entries.group_by("partition").aggregate([("place", "max")])["place_max"].to_pylist()
    is_everywhere = len(reached) >= max(1, len(table.unread))
    passed = min(reached) if is_everywhere else 0
    emptied_ms = table.stream.truncate.time_ms if table.stream.truncate else -1
    is_fed = cache(partial(is_fed_by, table.stored.spec, table.stream))
    for place, transaction in enumerate(ended[passed:], passed):
        sent = sum(count for name, count in transaction.counts.items() if is_fed(name))
        # A truncate has an entry for each row, which may be none, and overtakes what came before.
        sent = 0 if transaction.time_ms < emptied_ms else sent - (transaction.time_ms == emptied_ms)
        if sent > 0 and (transaction.is_recounted or counts[place] < sent):
            return place
    return len(ended)


def cut_by_positions(tables: Sequence[Arrivals]) -> list[Point]:
    """A partition has every commit before the one that it is at, and may lack the rest of that."""
    return _cut_before(tables, (c for t in tables for c in _commits_reached(t, _partitions(t))))


def cut_by_waiting(tables: Sequence[Arrivals]) -> list[Point]:
    """The same, but a partition with no change waiting is taken to be complete."""
    waiting = (
        {p for p, event in t.unread.items() if event}.union(
            t.later["partition"].unique().to_pylist()
        )
        for t in tables
    )
    commits = [c for t, its in zip(tables, waiting, strict=True) for c in _commits_reached(t, its)]
    return _cut_before(tables, commits) if commits else [table.point for table in tables]


def _cut_before(tables: Sequence[Arrivals], commits: Iterable[SourceCommit]) -> list[Point]:
    for table in (table for table in tables if not table.has_ordered_positions):
        cause = "Its positions do not follow the order of the source's commits."
        raise HistoryUnavailable(table.stored.place, cause, _METADATA)
    first = min(commits, key=lambda commit: commit.position)
    return [table.without(first) for table in tables]


def _partitions(table: Arrivals) -> set[int]:
    known = (part["partition"].unique().to_pylist() for part in (table.streamed, table.later))
    return {*table.stream.offsets, *table.unread}.union(*known) or {0}


def _commits_reached(table: Arrivals, partitions: Iterable[int]) -> Iterator[SourceCommit]:
    for partition in partitions:
        is_its = pc.field("partition") == partition
        if later := table.later.filter(is_its)[:1].to_pylist():
            facts = [later[0][name] for name in ("position", "transaction", "source_time_ms")]
        elif event := table.unread.get(partition):
            facts = [event.origin.position, event.origin.transaction, event.origin.time_ms]
        elif last := table.streamed.filter(is_its)[-1:].to_pylist():
            facts = [last[0][name] for name in ("position", "transaction", "source_time_ms")]
        else:
            cause = "Its journal has no change that shows how far it has come."
            raise HistoryUnavailable(table.stored.place, cause, _METADATA)
        if not (facts[0] and facts[1]):
            cause = "Its events do not say which transaction they belong to."
            remedy = f"Keep Debezium's `source` in them; for MySQL, turn on GTIDs. {_METADATA}"
            raise HistoryUnavailable(table.stored.place, cause, remedy)
        yield SourceCommit(position=facts[0], transaction=facts[1], time_ms=facts[2] or 0)
