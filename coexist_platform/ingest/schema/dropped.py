"""Columns that the source drops. If one comes back, the values that it had do not."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint, Column, Moment, Stream
from coexist_platform.core.errors import StopReason
from coexist_platform.core.masks import Mask, Numbers, codes, grouped, ranks
from coexist_platform.core.names import KEY
from coexist_platform.ingest.batch import EndBatch, EndBeforeReturn, Override
from coexist_platform.ingest.progress import Progress
from coexist_platform.ingest.routing import (
    RowTest,
    is_sole_writer,
    rows_from,
    server_of,
    unknown_rows,
    with_servers,
)
from coexist_platform.ingest.schema.columns import ColumnPlan
from coexist_platform.ingest.schema.evolution import require_types
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import ChangeBatch, Op
from coexist_platform.table.exclusions import clear_journal, nulled
from coexist_platform.table.hudi.writer import HudiWriter
from coexist_platform.table.stored import StoredTable, Write
from coexist_platform.table.writes import edited, in_commits


def with_dropped_columns(
    spec: TableSpec,
    stored: Checkpoint,
    stream: Stream,
    changes: ChangeBatch,
    plan: ColumnPlan,
    override: Override,
) -> Stream:
    """Follows the source's columns through a batch. Ends it where a dropped one is back."""
    was = stored.stream(spec.source_name)
    sent, known = was.columns, {column.name for column in stored.columns}
    known = set(sent) if spec.has_several_sources else known
    for number in _schema_changes(changes, was):
        group = changes.groups[changes["group"][number].as_py()]
        name, now = group.info.physical_table, tuple(plan.bindings[group.rows["after"].schema])
        dropped, index = stream.physical_table(name).dropped, changes["index"][number].as_py()
        is_live, is_sole = group.op is not Op.SNAPSHOT, is_sole_writer(spec, stream)
        # Companies differ in their columns, which only a router's field lets us follow.
        can_tell = is_sole or spec.has_several_sources or stream.physical_table(name).route
        if is_live and can_tell and (back := [column for column in dropped if column in now]):
            raise EndBeforeReturn(index, dict.fromkeys(back))
        is_ordered = group.info.connector == "postgresql" and not spec.source.declared
        moved = _moved_last(sent, now) if is_live and is_sole and is_ordered else None
        if moved and not override.passes(StopReason.UNKNOWN_ROWS):
            cause = (
                f"`{moved}` has moved behind other columns, as when it is dropped and added again. "
                "The table may hold values that the source has lost."
            )
            stop = unknown_rows(spec, changes.record(number).address, cause, "keep them")
            raise EndBatch(index, stop)
        sent, known = now, known | {*now, *dropped}
        if (lacking := tuple(sorted(known - set(now)))) != dropped:
            stream = stream.with_physical_table(name, dropped=lacking)
    # A redelivery brings older schemas, which say nothing of the source as it is now.
    is_placed = changes.has("position")[changes.carry("after")].all()
    return stream.but(columns=sent) if sent and is_placed else stream


def _schema_changes(changes: ChangeBatch, stream: Stream) -> Iterator[int]:
    """Among snapshots and the newest changes, each physical table's first with another schema."""
    chosen = changes.carry("after") & ~changes.has("fault")
    chosen &= changes.are(Op.SNAPSHOT) | _are_newest(changes, stream)
    numbers, labels = np.flatnonzero(chosen), changes.numbers("group")
    schemas = codes([g.rows["after"].schema if "after" in g.rows else None for g in changes.groups])
    tables, firsts = codes([group.info.physical_table for group in changes.groups]), []
    for its in (numbers[some] for some in grouped(tables[labels[numbers]])):
        firsts += its[np.diff(schemas[labels[its]], prepend=-1) != 0].tolist()
    return iter(sorted(firsts))


def _are_newest(changes: ChangeBatch, stream: Stream) -> Mask:
    """The live changes that no partition has passed."""
    is_newest, is_live = np.zeros(len(changes), np.bool_), changes.has("fingerprint")
    for its in grouped(codes(changes["server"])):
        server = changes["server"][its[0]].as_py()
        marks = (m.position for m in stream.marks.values() if server_of(m.position) == server)
        start = pa.array([max(marks, default="")])
        places: Numbers = ranks(pa.concat_arrays([start, changes["position"].take(its)]))
        places[1:] *= is_live[its]
        is_newest[its] = (places == np.maximum.accumulate(places))[1:]
    return is_newest


def _moved_last(old: Sequence[str], new: Sequence[str]) -> str | None:
    """PostgreSQL has no other way to reorder columns."""
    places = [old.index(name) for name in new if name in old]
    return next((old[later] for first, later in pairwise(places) if later < first), None)


def clear_returned_columns(
    store: StoredTable,
    writer: HudiWriter,
    changes: ChangeBatch,
    returned: Mapping[str, Column | None],
    override: Override,
) -> Progress:
    """Sets them to null, as changes in the feed. The first of `changes` has brought them back."""
    spec, checkpoint, counts = store.spec, store.checkpoint(), Counter(commits=1)
    info, source = changes.groups[changes["group"][0].as_py()].info, spec.source_name
    is_its = rows_from(store, checkpoint, info)
    pieces = in_commits(_with_values(store, checkpoint, list(returned), is_its))
    # Replaying an older dead letter would bring an old value back.
    if is_its and not (spec.has_several_sources or store.ledger.dead_letters.open_from(spec)):
        for rows in pieces:
            pairs = {key: (n, len(rows) + n) for n, key in enumerate(rows[KEY].to_pylist())}
            rows = rows.select([column.name for column in checkpoint.columns])
            both = pa.concat_tables([rows, nulled(rows, returned)])
            checkpoint = store.commit(writer, edited(checkpoint, both, pairs, source))
            counts["updated"] += len(rows)
    elif any(pieces) and not override.passes(StopReason.UNKNOWN_ROWS):
        cause = (
            f"`{next(iter(returned))}` was dropped and is back, and its old values cannot be "
            "removed safely while other sources or dead letters have a part in the rows."
        )
        raise unknown_rows(spec, changes.record(0).address, cause, "keep them")
    stream = checkpoint.stream(source)
    if retyped := {name: new for name, new in returned.items() if new and not override.used}:
        clear_journal(store, retyped)  # No one type holds both the old values and the new.
        columns = [retyped.get(column.name, column) for column in checkpoint.columns]
        checkpoint = require_types(spec, store, writer, checkpoint, columns)
        moment = Moment(with_servers(changes, stream)[0]["position"][0].as_py(), 0)
        stream = stream.but(retyped=stream.retyped | dict.fromkeys(retyped, moment))
    dropped = (n for n in stream.physical_table(info.physical_table).dropped if n not in returned)
    stream = stream.with_physical_table(info.physical_table, dropped=tuple(dropped))
    checkpoint = checkpoint.with_stream(source, stream.but(is_whole=False))
    notices = [
        f"`{name}` was dropped and is back. Older rows hold null for it; if the source has values "
        f"there, `coexist resnapshot {spec.name}` fills them."
        for name in returned
        if counts["updated"]
    ]
    new = store.ledger.notices.add(spec.name, notices)
    store.commit(writer, Write.progress_only(checkpoint))
    return Progress(spec.name, checkpoint, counts, notices=tuple(new))


def _with_values(
    store: StoredTable, checkpoint: Checkpoint, names: Sequence[str], is_its: RowTest | None
) -> Iterator[pa.Table]:
    for rows in store.scan(checkpoint):
        has_value = pc.coalesce(*(pc.if_else(rows[n].is_valid(), True, None) for n in names))
        yield rows.filter(pc.and_(has_value, is_its(rows) if is_its else True))
