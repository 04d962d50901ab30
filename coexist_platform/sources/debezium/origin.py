"""Where in its database's log each change was made, read from Debezium's `source` block."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.masks import Mask, to_mask
from coexist_platform.sources.debezium.documents import Values, as_texts

DIGITS = 32
_LAST_TIME_MS = 253_402_300_800_000
_STEP = ("row", "change_lsn", "event_serial_no", "txSeq", "scn", "rs_id", "ssn")
_TRANSACTION = ("txId", "gtid", "commit_lsn")
_MID_SNAPSHOT = ("true", "first", "first_in_data_collection")
_NOT_SENT = (None, "", "0")

Texts = Callable[[str], pa.Array]
"""Gives a field of the `source` block as text."""


class Origin(NamedTuple):
    position: str | None = None
    """Sorts as text, and never falls in a stream sent once. Changes can share one."""
    step: str = ""
    """Tells apart changes at one position, but may not follow their order."""
    time_ms: int | None = None
    transaction: str | None = None
    incremental: bool = False


def read_origins(source: Mapping[str, Values], count: int) -> tuple[dict[str, Any], Mask]:
    """A column for each field of `Origin`, and `is_mid_snapshot`; and the rows that are damaged."""
    nulls = pa.nulls(count, pa.string())

    def text(name: str) -> pa.Array:
        return as_texts(source[name]) if name in source else nulls

    def if_sent(name: str, then: Callable[[], pa.Array], otherwise: Any) -> Any:
        is_absent = pc.is_in(text(name), pa.array(_NOT_SENT)) if name in source else None
        if is_absent is None or is_absent.true_count == count:
            return otherwise
        return pc.if_else(is_absent, otherwise, then())

    position, transaction = pa.repeat("", count), nulls
    for name, read in reversed(_POSITIONS.items()):
        position = if_sent(name, partial(read, text), position)
    for name in reversed(_TRANSACTION):
        transaction = if_sent(name, partial(text, name), transaction)
    times = if_sent("ts_ms", partial(_times, text), pa.repeat(pa.scalar(0, "uint64"), count))
    is_sound = pc.and_(position.is_valid(), pc.less(times, pa.scalar(_LAST_TIME_MS, "uint64")))
    times = pc.if_else(is_sound, times, None).cast(pa.int64())
    # Embedded engines send zeros where they know no position.
    is_placed = pc.and_(is_sound, pc.not_equal(pc.ascii_ltrim(position, "0:"), ""))
    flags = pc.ascii_lower(text("snapshot"))
    columns = {
        "position": pc.if_else(is_placed, position, None),
        "step": _steps(source, count),
        "time_ms": pc.if_else(pc.equal(times, 0), None, times),
        "transaction": transaction,
        "incremental": pc.equal(flags, "incremental").fill_null(False),
        "is_mid_snapshot": pc.is_in(flags, pa.array(_MID_SNAPSHOT)),
    }
    return columns, ~to_mask(is_sound)


def opens_a_slot(position: str, after: str) -> bool:
    """Whether this is a new PostgreSQL slot's first transaction, further on in the same log.

    Such a position names no previous commit, so it looks lower than it is.
    """
    previous_commit, _, change = position.partition(":")
    return not int(previous_commit, 16) and change > after.partition(":")[0]


def _postgresql(text: Texts) -> pa.Array:
    # The bare LSN goes backwards across interleaved transactions; the previous commit's cannot.
    pairs = pc.split_pattern(pc.replace_substring(text("sequence"), "null", "0"), ",")
    is_whole = pc.and_(pc.starts_with(text("sequence"), "["), pc.ends_with(text("sequence"), "]"))
    pairs = pc.if_else(pc.and_(is_whole, pc.equal(pc.list_value_length(pairs), 2)), pairs, None)
    numbers = (pc.ascii_trim(pc.list_element(pairs, n), '[]" ') for n in (0, 1))
    return pc.binary_join_element_wise(*map(_hexadecimal, numbers), ":")


def _binlog(text: Texts) -> pa.Array:
    files = text("file").dictionary_encode()
    numbers = pc.replace_substring_regex(files.dictionary, r"^.*\.", "")
    file_numbers = _hexadecimal(numbers).take(files.indices)
    return pc.binary_join_element_wise(file_numbers, _hexadecimal(text("pos")), ":")


def _commit_lsn(text: Texts) -> pa.Array:
    # SQL Server may send a transaction's changes out of `change_lsn` order.
    digits = pc.ascii_lower(pc.replace_substring(text("commit_lsn"), ":", ""))
    digits = pc.if_else(pc.equal(digits, "null"), "0", digits)
    is_number = pc.match_substring_regex(digits, f"^[0-9a-f]{{1,{DIGITS}}}$")
    return pc.if_else(is_number, pc.ascii_lpad(digits, DIGITS, "0"), None)


_POSITIONS: dict[str, Callable[[Texts], pa.Array]] = {
    "file": _binlog,
    "commit_lsn": _commit_lsn,
    "commit_scn": lambda text: _hexadecimal(text("commit_scn")),
    "sequence": _postgresql,
}
"""The field that marks each kind of log, and its reader, which gives null where it fails."""

ORIGIN_FIELDS = {*_POSITIONS, *_STEP, *_TRANSACTION, "pos", "ts_ms", "snapshot"}


def _times(text: Texts) -> pa.Array:
    # Tools such as pandas export whole numbers as floats.
    return _whole(pc.ascii_rtrim(pc.replace_substring(text("ts_ms"), ".0", "."), "."))


def _whole(texts: pa.Array) -> pa.Array:
    is_whole = pc.and_(pc.ascii_is_decimal(texts), pc.less(pc.binary_length(texts), 20))
    return pc.if_else(is_whole, texts, None).cast(pa.uint64())


def _hexadecimal(texts: pa.Array) -> pa.Array:
    numbers = _whole(texts)
    digits = numbers.fill_null(0).to_numpy().astype(">u8").tobytes().hex().encode()
    buffers = [numbers.is_valid().buffers()[1], pa.py_buffer(digits)]
    written = pa.Array.from_buffers(pa.binary(16), len(texts), buffers)
    return pc.ascii_lpad(written.cast(pa.binary()).cast(pa.string()), DIGITS, "0")


def _steps(source: Mapping[str, Values], count: int) -> pa.Array:
    """As Python writes a list. It is stored in the journal, and is part of each fingerprint."""
    parts = [
        as_texts(values).fill_null("None")
        if isinstance(values := source[name], pa.Int64Array)
        else pa.array(map(ascii, values.tolist()), pa.string())
        for name in _STEP
        if name in source
    ]
    listed = pc.binary_join_element_wise(*parts, ", ") if parts else pa.repeat("", count)
    return pc.binary_join_element_wise("[", listed, "]", "")
