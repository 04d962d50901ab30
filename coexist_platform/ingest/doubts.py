"""Finds the changes of a batch that may be duplicates, so that only those are judged one by one."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import HighWaterMark, MarkName, Stream
from coexist_platform.core.masks import Mask, Numbers, codes, grouped, paired, ranks, to_mask
from coexist_platform.ingest.gtids import gtids_of
from coexist_platform.ingest.history import History
from coexist_platform.sources.debezium.changes import ChangeBatch, Op

NO_MARK = HighWaterMark("", 0, 0)


def mark_name(partition: int, server: str) -> MarkName:
    return f"{partition}/{server}" if server else partition


def in_doubt(changes: ChangeBatch, stream: Stream, history: History) -> Mask:
    """The others lie past everything before them, or are the tombstone of such a delete.

    Of each run of those, the last and the newest are included, since they move the mark as the
    whole run would.
    """
    logs = list(_logs(changes, stream.marks))
    truncates = [stream.truncate, *(table.truncate for table in stream.physical_tables.values())]
    truncated = max((moment.position or "" for moment in truncates if moment), default=None)
    known = pa.array([truncated, *(mark.position or None for _, mark in logs)], pa.string())
    places = ranks(pa.concat_arrays([known, changes["position"]]))
    truncated_at, marked_at, places = places[0], places[1 : len(known)], places[len(known) :]
    times, is_live = changes.numbers("time_ms"), changes.has("fingerprint")
    is_snapshot, is_delete = changes.are(Op.SNAPSHOT), changes.are(Op.DELETE)
    is_tombstone = changes.whose_group(lambda group: group.is_tombstone)
    has_twin, (domains, numbers) = _have_twins(changes, logs, history), gtids_of(changes)
    transactions, is_unordered = codes(changes["transaction"]), to_mask(changes["is_unordered"])

    doubts = changes.has("fault") | changes.are(Op.NOTHING, Op.TRUNCATE)
    doubts |= (places > 0) & (places <= truncated_at)
    if any(changes["server"].unique().to_pylist()):  # A tombstone does not name its server.
        doubts |= is_delete
    for (its, mark), start in zip(logs, marked_at, strict=True):
        place, time_ms, live = places[its], times[its], is_live[its]
        highest = _highest_before(place * live, start)
        newest = _highest_before(time_ms * live, mark.time_ms)
        doubts[its] |= live & (place < highest)
        doubts[its] |= is_snapshot[its] & (place > 0) & (place < highest) & (time_ms <= newest)
        doubts[its] |= is_tombstone[its] & ~np.append(False, (live & is_delete[its])[:-1])
        # A tie is judged against all the changes that it is tied with.
        movers = its[live]
        doubts[its] |= live & np.isin(place, place[live & (place == highest) & has_twin[its]])
        is_tied = _fall_back(movers, domains, numbers, has_twin, mark)
        is_tied |= is_unordered[movers] & (has_twin[movers] | doubts[movers])
        doubts[movers] |= np.isin(transactions[movers], transactions[movers[is_tied]])

    if doubts.any():  # They are judged against the batch's earlier changes to their keys.
        prints = codes(changes["fingerprint"])
        keys = np.where(changes.has("identity"), codes(changes["identity"]), -1 - prints)
        doubts |= np.isin(keys, keys[doubts & (is_live | is_snapshot)])
    domain_codes = codes(domains)
    for its, _ in logs:
        movers = its[is_live[its]]
        doubts[movers] |= np.diff(domain_codes[movers], append=domain_codes[movers[-1:]]) != 0
        runs = doubts[its].cumsum()[is_live[its]]
        ends_run = np.diff(runs, append=-1) != 0
        for in_order in (movers, movers[np.lexsort((times[movers], runs))]):
            doubts[in_order[ends_run]] = True
        doubts[its] |= is_tombstone[its] & np.append(False, doubts[its][:-1])
    return doubts


def _logs(
    changes: ChangeBatch, marks: Mapping[MarkName, HighWaterMark]
) -> Iterator[tuple[Numbers, HighWaterMark]]:
    """The changes that share a mark, and that mark."""
    partitions = changes.numbers("partition")
    for its in grouped(paired(codes(changes["partition"]), codes(changes["server"]))):
        name = mark_name(int(partitions[its[0]]), changes["server"][its[0]].as_py())
        yield its, marks.get(name, NO_MARK)


def _have_twins(
    changes: ChangeBatch, logs: list[tuple[Numbers, HighWaterMark]], history: History
) -> Mask:
    """Whether the batch has an equal change, or the transaction that the last batch left open."""
    prints = codes(changes["fingerprint"])
    has_twin: Mask = np.bincount(prints)[prints] > 1
    open_since = [
        mark.since_sequence
        for its, mark in logs
        for name, value in (("position", mark.position), ("transaction", mark.transaction))
        if value and pc.equal(changes[name].take(its), value).true_count
    ]
    if open_since:
        applied = history.fingerprints_since(min(open_since))
        has_twin |= to_mask(pc.is_in(changes["fingerprint"], applied))
    return has_twin


def _fall_back(
    movers: Numbers, domains: pa.Array, numbers: Numbers, has_twin: Mask, mark: HighWaterMark
) -> Mask:
    """The changes whose GTID has been seen, other than those that just go on with a transaction."""
    falls, labels = np.zeros(len(movers), np.bool_), codes(domains)[movers]
    for some in grouped(labels) if numbers.any() else ():
        if (domain := domains[movers[some[0]]].as_py()) is not None:
            number = numbers[movers[some]]
            highest = _highest_before(number, mark.gtids.get(domain, 0))
            # Changes of another domain may have come between.
            is_apart = np.diff(some, prepend=-1 if len(mark.gtids) < 2 else -2) > 1
            falls[some] = (number < highest) | (
                (number == highest) & (has_twin[movers[some]] | is_apart)
            )
    return falls


def _highest_before(values: Numbers, start: int) -> Numbers:
    return np.maximum.accumulate(np.append(start, values[:-1]))
