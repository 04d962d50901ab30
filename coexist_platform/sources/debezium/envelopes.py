"""A batch of Debezium's Avro envelopes as columns, in the order that the source wrote them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coexist_platform.core.errors import Irregular
from coexist_platform.core.records import Record, Records
from coexist_platform.sources.debezium.avro_columns import decode_columns
from coexist_platform.sources.debezium.decoder import Decoder
from coexist_platform.sources.debezium.events import Event, Op, digest
from coexist_platform.sources.debezium.origin_columns import read_origins
from coexist_platform.sources.debezium.payloads import IMAGE_FIELDS

Mask = NDArray[np.bool_]
_USUAL_OPS = [op.value for op in (Op.INSERT, Op.UPDATE, Op.DELETE, Op.SNAPSHOT)]
_MID_SNAPSHOT = {"true", "first", "first_in_data_collection"}


@dataclass(frozen=True)
class Envelopes:
    """A row for each change. Tombstones are left out."""

    changes: pa.Table
    """`op`; `key`, `before` and `after` as sent; and where each came from, as the journal has it.

    `record` is its number among the batch's records, and `place` sorts as its position does.
    """
    records: Records
    tombstones: NDArray[np.int64]
    """Their numbers among the records."""
    samples: Sequence[Event]
    """The first change with each set of images, decoded by fastavro."""
    is_mid_snapshot: bool

    def are(self, *ops: Op) -> Mask:
        return _mask(pc.is_in(self.changes["op"], pa.array([op.value for op in ops])))

    def numbers(self, name: str) -> NDArray[np.int64]:
        numbers: NDArray[np.int64] = self.changes[name].to_numpy()
        return numbers


def read_envelopes(decoder: Decoder, records: Sequence[Record]) -> Envelopes:
    """Raises Irregular unless all have keys, and one schema whose id comes before their bytes."""
    columns = (records := Records.of(records)).columns
    keys, values = [key or b"" for key in columns["key"]], columns["value"]
    has_value = np.array([value is not None for value in values], np.bool_)
    numbers, bodies = np.flatnonzero(has_value), [value for value in values if value is not None]
    Irregular.unless(bodies and max(map(len, chain(bodies, keys))) <= decoder.max_record_size)
    headers = {name for headers in columns["headers"] for name, _ in headers}
    Irregular.unless("__debezium.oldkey" not in headers)  # It may be an erased person's.
    value_framing = decoder.payloads.framing(bodies[0], headers)
    envelopes, images = decode_columns(bodies, *value_framing, head=len(IMAGE_FIELDS))
    key_framing = decoder.payloads.framing(keys[0], headers)
    key_rows, key_bytes = decode_columns(keys, *key_framing, head=-1)

    sent = _sound_fields(envelopes)
    origins = read_origins(sent.pop("source"))
    changes = pa.table(sent | _columns(origins.facts))
    added = {
        "key": key_rows.take(numbers),
        "record": numbers,
        "partition": np.array(columns["partition"], np.int32)[numbers],
        "offset": np.array(columns["offset"], np.int64)[numbers],
        "place": _ranks(*origins.places.T),
        "fingerprint": _fingerprints(changes, key_bytes.take(numbers), images),
    }
    changes = _in_source_order(
        pa.table(_columns(changes) | added), dict.fromkeys(columns["partition"])
    )
    flags = set(envelopes.field("source").field("snapshot").unique().to_pylist())
    is_mid_snapshot = flags <= _MID_SNAPSHOT and changes["op"].unique().to_pylist() == ["r"]
    samples = _samples(decoder, changes, records)
    return Envelopes(changes, records, np.flatnonzero(~has_value), samples, is_mid_snapshot)


def _sound_fields(envelopes: pa.StructArray) -> dict[str, pa.Array]:
    names = envelopes.type.names
    Irregular.unless(tuple(names[:2]) == IMAGE_FIELDS and {"source", "op"} <= set(names))
    sent = {name: envelopes.field(name) for name in (*IMAGE_FIELDS, "source", "op")}
    before, after, source, op = sent.values()
    Irregular.unless(all(pa.types.is_struct(part.type) for part in (before, after, source)))
    Irregular.unless(op.type == pa.string() and not source.null_count)
    Irregular.unless(pc.all(pc.is_in(op, pa.array(_USUAL_OPS))).as_py())
    Irregular.unless(after.is_null().equals(pc.equal(op, Op.DELETE.value)))
    return sent


def _fingerprints(changes: pa.Table, keys: pa.Array, images: pa.Array) -> pa.Array:
    is_live = _mask(pc.not_equal(changes["op"], Op.SNAPSHOT.value))
    facts = (changes[name].combine_chunks().cast(pa.binary()) for name in ("op", "step"))
    contents = pc.binary_join_element_wise(*facts, keys, images, b"").filter(is_live)
    prints = np.zeros(len(changes), np.int64)
    prints[is_live] = np.frombuffer(b"".join(map(digest, contents.to_pylist())), ">i8")
    return pa.array(prints, mask=~is_live)


def _in_source_order(changes: pa.Table, read_in_turn: Iterable[int]) -> pa.Table:
    """As `in_source_order` merges them: a change goes when all before it in its partition have."""
    partitions = changes["partition"].to_numpy()
    if (partitions == partitions[0]).all():
        return changes
    is_kept = _mask(pc.not_equal(changes["op"], Op.DELETE.value))
    turns = _ranks(changes["source_time_ms"].to_numpy(), changes["place"].to_numpy(), is_kept)
    precedence = np.empty(len(changes), np.int64)
    for rank, partition in enumerate(read_in_turn):
        its = partitions == partition
        turns[its], precedence[its] = np.maximum.accumulate(turns[its]), rank
    return changes.take(np.lexsort((precedence, turns)))


def _samples(decoder: Decoder, changes: pa.Table, records: Sequence[Record]) -> list[Event]:
    kinds = 2 * _mask(changes["before"].is_valid()) + _mask(changes["after"].is_valid())
    firsts = np.sort(np.unique(kinds, return_index=True)[1])
    samples = [decoder.decode(records[n]) for n in changes["record"].take(firsts).to_pylist()]
    Irregular.unless(all(event.key and not (event.fault or event.stop) for event in samples))
    return samples


def _ranks(*columns: NDArray[np.generic]) -> NDArray[np.int64]:
    """Numbers that sort as these columns do together, and are equal where they are."""
    order = np.lexsort(columns[::-1])
    is_new = np.any([column[order][1:] != column[order][:-1] for column in columns], axis=0)
    ranks = np.zeros(len(order), np.int64)
    ranks[order[1:]] = is_new.cumsum()
    return ranks


def _columns(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(table.column_names, table.columns, strict=True))


def _mask(values: pa.ChunkedArray) -> Mask:
    return np.asarray(values, np.bool_)
