"""Where in its database's log each change was made, read from Debezium's `source` block."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.masks import Mask, to_mask
from coexist_platform.sources.debezium.documents import Values, as_texts

DIGITS = 32
BINLOG = ("mysql", "mariadb")
INFO_FIELDS = ("connector", "version", "name", "db", "schema", "table")
TRANSACTION_FIELDS = ("id", "total_order")
"""Of an envelope's `transaction` block. They are read along with those of `source`."""
_LAST_TIME_MS = 253_402_300_800_000
_STEP = ("row", "change_lsn", "event_serial_no", "txSeq", "scn", "rs_id", "ssn")
_TRANSACTION = ("txId", "gtid", "commit_lsn", "id")
_MID_SNAPSHOT = ("true", "first", "first_in_data_collection")
_NOT_SENT = (None, "", "0")

Texts = Callable[[str], pa.Array]
"""Gives a field of the `source` block as text."""


class Origin(NamedTuple):
    position: str | None = None
    """Sorts as text. Changes can share one. It falls only in a redelivery, after a failover, or
    where it `is_unordered`: Oracle's `scn` rises for each row, but not from commit to commit."""
    step: str = ""
    """Tells apart changes at one position, but may not follow their order."""
    time_ms: int | None = None
    transaction: str | None = None
    incremental: bool = False


class SourceInfo(NamedTuple):
    """What the `source` blocks of a group of changes have in common."""

    connector: str = ""
    version: tuple[int, ...] = ()
    server: str = ""
    """The connector's topic prefix."""
    collection: str = ""
    """The table, as Debezium names it in signals and in transaction metadata."""

    @classmethod
    def of(cls, source: Mapping[str, Any]) -> "SourceInfo":
        connector, version, server, database, schema, table = (
            str(source.get(name) or "").encode(errors="replace").decode() for name in INFO_FIELDS
        )
        database = database if connector in ("sqlserver", "oracle") or not schema else ""
        collection = ".".join(filter(None, (database, schema, table))) if table else ""
        numbers = tuple(map(int, re.findall(r"\d{1,4}", version)[:2]))
        return cls(connector, numbers, server, collection)

    @property
    def physical_table(self) -> str:
        return f"{self.server}/{self.collection}" if self.collection else ""

    @property
    def is_binlog(self) -> bool:
        return self.connector in BINLOG

    @property
    def may_omit_values(self) -> bool:
        """Whether a null in its images can stand for a value that was not logged."""
        return self.connector not in ("", "postgresql", *BINLOG)


def read_origins(
    source: Mapping[str, Values], info: SourceInfo, count: int
) -> tuple[dict[str, Any], Mask]:
    """A column for each field of `Origin`, and a few more; and the rows that are damaged."""
    nulls = pa.nulls(count, pa.string())
    # Until 2.6, Oracle's `commit_scn` was that of the redo thread's previous commit.
    unfit = ["commit_scn"] * (() < info.version < (2, 6))
    # Until 3.7, a connector that restarted within a transaction began to count it anew.
    unfit += ["total_order"] * (info.version < (3, 7))
    source = {name: values for name, values in source.items() if name not in unfit}

    def text(name: str) -> pa.Array:
        return as_texts(source[name]) if name in source else nulls

    def if_sent(name: str, then: Callable[[], pa.Array], otherwise: Any) -> Any:
        is_absent = pc.is_in(text(name), pa.array(_NOT_SENT)) if name in source else None
        if is_absent is None or is_absent.true_count == count:
            return otherwise
        return pc.if_else(is_absent, otherwise, then())

    position, transaction, is_unordered = pa.repeat("", count), nulls, pa.repeat(False, count)
    for name, read in reversed(_POSITIONS.items()):
        position = if_sent(name, partial(read, text), position)
        is_unordered = if_sent(name, partial(pa.repeat, name == "scn", count), is_unordered)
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
        "order": _whole(text("total_order")).cast(pa.int64(), safe=False),
        "is_unordered": is_unordered,
        "incremental": pc.equal(flags, "incremental").fill_null(False),
        "is_mid_snapshot": pc.is_in(flags, pa.array(_MID_SNAPSHOT)),
    }
    return columns, ~to_mask(is_sound)


def opens_a_slot(position: str, after: str) -> bool:
    """Whether this is a new PostgreSQL slot's first transaction, further on in the same log.

    Such a position names no previous commit, so it looks lower than it is.
    """
    previous_commit, _, change = position.rpartition("/")[2].partition(":")
    return not int(previous_commit, 16) and change > after.rpartition("/")[2].partition(":")[0]


def _sequence(text: Texts) -> pa.Array:
    is_number = pc.ascii_is_decimal(text("sequence"))
    if not is_number.true_count:
        return _postgresql(text)
    # Db2 for i may start its journal's numbers anew with each receiver.
    receivers = pc.replace_substring_regex(text("receiver").fill_null(""), r"^(.*\D)?", "0")
    entries = pc.binary_join_element_wise(*map(_hexadecimal, (receivers, text("sequence"))), ":")
    return pc.if_else(is_number, entries, _postgresql(text))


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


def _lcr_position(text: Texts) -> pa.Array:
    # XStream's positions compare by their length, and then by their bytes.
    digits = pc.ascii_lower(text("lcr_position"))
    lengths = _hexadecimal(pc.binary_length(digits).cast(pa.string()))
    placed = pc.binary_join_element_wise("x", lengths, digits, "")
    return pc.if_else(pc.match_substring_regex(digits, "^[0-9a-f]{1,256}$"), placed, None)


_POSITIONS: dict[str, Callable[[Texts], pa.Array]] = {
    "file": _binlog,
    "commit_lsn": _commit_lsn,
    "lcr_position": _lcr_position,
    "commit_scn": lambda text: _hexadecimal(text("commit_scn")),
    "sequence": _sequence,
    "scn": lambda text: _hexadecimal(text("scn")).fill_null(""),
}
"""The field that marks each kind of log, and its reader, which gives null where it fails."""

ORIGIN_FIELDS = {*_POSITIONS, *_STEP, "txId", "gtid", "pos", "receiver", "ts_ms", "snapshot"}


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
