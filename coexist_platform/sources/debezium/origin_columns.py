"""What `read_origin` gives, for a whole batch from PostgreSQL, MySQL or MariaDB."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coexist_platform.core.errors import Irregular
from coexist_platform.sources.debezium.origin import DIGITS, LAST_TIME_MS, STEP_FIELDS

_SEQUENCE = r'^\[(?:null|"(?P<commit>\d{1,18})"),"(?P<change>\d{1,18})"\]$'
_BINLOG = r"\.(?P<number>\d{1,18})$"
_HEX_PAIRS = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)


@dataclass(frozen=True)
class Origins:
    facts: pa.Table
    """Under the journal's names: position, step, source_time_ms and transaction."""
    places: NDArray[np.int64]
    """Each position as two numbers."""


def read_origins(sources: pa.StructArray) -> Origins:
    sent = dict(zip(sources.type.names, sources.flatten(), strict=True))
    Irregular.unless(not sent.keys() & {"commit_lsn", "commit_scn", *STEP_FIELDS} - {"row"})
    Irregular.unless(len(_required(sent, "connector", pa.string()).unique()) == 1)
    Irregular.unless("incremental" not in _required(sent, "snapshot").unique().to_pylist())
    times = _required(sent, "ts_ms", pa.int64()).to_numpy()
    Irregular.unless(times.min() > 0 and times.max() < LAST_TIME_MS)
    if "file" in sent:
        [file] = _numbers_in(_required(sent, "file", pa.string()), _BINLOG)
        places = np.stack([file, _required(sent, "pos", pa.int64()).to_numpy()], axis=1)
    else:
        places = np.stack(_numbers_in(_required(sent, "sequence", pa.string()), _SEQUENCE), axis=1)
    Irregular.unless(places.min() >= 0 and places.any(axis=1).all())
    row = _required(sent, "row", pa.int64()).cast(pa.string()) if "row" in sent else ""
    step = pc.binary_join_element_wise("[", row, "]", "")
    facts = {
        "position": _positions(places),
        "step": step if "row" in sent else pa.repeat(step, len(sources)),
        "source_time_ms": times,
        "transaction": _transactions(sent, len(sources)),
    }
    return Origins(pa.table(facts), places)


def _required(sent: dict[str, pa.Array], name: str, type_: pa.DataType | None = None) -> pa.Array:
    """With a type, no value may be null."""
    Irregular.unless(name in sent and not pa.types.is_struct(sent[name].type))
    Irregular.unless(type_ is None or (sent[name].type == type_ and not sent[name].null_count))
    return sent[name]


def _numbers_in(texts: pa.Array, pattern: str) -> list[NDArray[np.int64]]:
    # A snapshot's rows all have one text.
    distinct = texts.dictionary_encode()
    found = pc.extract_regex(distinct.dictionary, pattern)
    Irregular.unless(not found.null_count)
    numbers = (pc.ascii_lpad(digits, 1, "0").cast(pa.int64()) for digits in found.flatten())
    return [part.take(distinct.indices).to_numpy() for part in numbers]


def _positions(places: NDArray[np.int64]) -> pa.Array:
    digits = _HEX_PAIRS[places.astype(">u8").view(np.uint8)].view(np.uint8)
    texts = np.full((len(places), 2 * DIGITS + 1), ord("0"), np.uint8)
    texts[:, DIGITS - 16 : DIGITS], texts[:, -16:] = digits[:, :16], digits[:, 16:]
    texts[:, DIGITS] = ord(":")
    offsets = np.arange(len(places) + 1, dtype=np.int32) * np.int32(texts.shape[1])
    return pa.StringArray.from_buffers(len(places), pa.py_buffer(offsets), pa.py_buffer(texts))


def _transactions(sent: dict[str, pa.Array], count: int) -> pa.Array:
    known = [pa.nulls(count, pa.string())]
    for name, type_, nothing in (("txId", pa.int64(), 0), ("gtid", pa.string(), "")):
        if name in sent:
            Irregular.unless(sent[name].type == type_)
            values = sent[name].cast(pa.string())
            known.append(pc.if_else(pc.equal(sent[name], nothing), known[0], values))
    return pc.coalesce(*known)
