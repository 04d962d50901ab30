"""Makes sure that every change in a batch is news, and moves the marks as the filter would."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint, HighWaterMark, Moment, Stream
from coexist_platform.core.errors import Irregular
from coexist_platform.sources.debezium.envelopes import Envelopes
from coexist_platform.sources.debezium.events import Op
from coexist_platform.table.journal.files import Journal


def advanced(batch: Envelopes, stream: Stream, checkpoint: Checkpoint, journal: Journal) -> Stream:
    if stream.truncate and stream.truncate.position:
        Irregular.unless(pc.min(batch.changes["position"]).as_py() > stream.truncate.position)
    stream = stream.but(snapshot=_snapshot(batch, stream, checkpoint.sequence))
    marks, partitions = dict(stream.marks), batch.numbers("partition")
    is_live = ~batch.are(Op.SNAPSHOT)
    for partition in np.unique(partitions[is_live]).tolist():
        its = batch.changes.select(["op", "position", "place", "source_time_ms", "fingerprint"])
        its = its.filter(is_live & (partitions == partition))
        marks[partition] = _moved(marks.get(partition), its, checkpoint, journal)
    for partition in _ended_by_tombstones(batch, stream):
        marks[partition] = marks[partition]._replace(after_delete=False)
    return stream.but(marks=marks)


def _snapshot(batch: Envelopes, stream: Stream, sequence: int) -> Moment | None:
    """Only a table's first, which comes before all else, has no rows that could be repeats."""
    if not (count := int(batch.are(Op.SNAPSHOT).sum())):
        return stream.snapshot
    rows, last = batch.changes.slice(0, count), stream.snapshot
    Irregular.unless(not stream.marks and batch.are(Op.SNAPSHOT)[:count].all())
    Irregular.unless(len(rows["place"].unique()) == 1)
    position, time_ms = rows["position"][0].as_py(), pc.max(rows["source_time_ms"]).as_py()
    time_ms = max(time_ms, last.time_ms if last else 0)
    is_same = last and last.position == position
    return Moment(position, time_ms, last.since_sequence if last and is_same else sequence)


def _moved(
    mark: HighWaterMark | None, changes: pa.Table, checkpoint: Checkpoint, journal: Journal
) -> HighWaterMark:
    places, prints = changes["place"].to_numpy(), changes["fingerprint"].to_numpy()
    first, last = changes["position"][0].as_py(), changes["position"][-1].as_py()
    Irregular.unless((places[1:] >= places[:-1]).all() and (not mark or first >= mark.position))
    # Changes can share a position. They are news as long as no two of them are alike.
    is_tied = np.isin(places, places[1:][places[1:] == places[:-1]])
    tied = set(zip(places[is_tied].tolist(), prints[is_tied].tolist(), strict=True))
    Irregular.unless(len(tied) == is_tied.sum())
    if mark and first == mark.position:
        applied = journal.entries(checkpoint, pc.field("position") == first, mark.since_sequence)
        expired = (fingerprint for _, fingerprint in journal.horizon().last_changes)
        known = {*applied["fingerprint"].to_pylist(), *expired}
        Irregular.unless(known.isdisjoint(prints[places == places[0]].tolist()))
    return HighWaterMark(
        last,
        max(pc.max(changes["source_time_ms"]).as_py(), mark.time_ms if mark else 0),
        mark.since_sequence if mark and last == mark.position else checkpoint.sequence,
        after_delete=changes["op"][-1].as_py() == Op.DELETE.value,
    )


def _ended_by_tombstones(batch: Envelopes, stream: Stream) -> set[int]:
    """Each tombstone has to come straight after a delete, and so only repeat it."""
    deletes = set(batch.numbers("record")[batch.are(Op.DELETE)].tolist())
    partitions, ended = batch.records.columns["partition"], set()
    for number in batch.tombstones.tolist():
        partition = partitions[number]
        if number and partitions[number - 1] == partition:
            Irregular.unless(number - 1 in deletes)
        else:
            Irregular.unless((mark := stream.marks.get(partition)) and mark.after_delete)
        if partitions[number + 1 : number + 2] != [partition]:
            ended.add(partition)
    return ended
