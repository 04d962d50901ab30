"""Where in its database's log a change was made."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from coexist_platform.core.errors import BadRecord

DIGITS = 32
LAST_TIME_MS = 253_402_300_800_000
STEP_FIELDS = ("row", "change_lsn", "event_serial_no", "txSeq", "scn", "rs_id", "ssn")


@dataclass(frozen=True, slots=True)
class Origin:
    position: str | None = None
    """Sorts as text, and never falls in a stream sent once. Changes can share one."""
    step: str = ""
    """Tells apart changes at one position, but may not follow their order."""
    time_ms: int | None = None
    transaction: str | None = None
    incremental: bool = False


def read_origin(source: Mapping[str, Any]) -> Origin:
    time_ms = source.get("ts_ms")
    transaction = source.get("txId") or source.get("gtid") or source.get("commit_lsn")
    try:
        parts = next((read(source) for name, read in _POSITIONS if source.get(name)), ())
        if (
            not all(0 <= part < 16**DIGITS for part in parts)
            or not 0 <= (time_ms or 0) < LAST_TIME_MS
        ):
            raise ValueError
        return Origin(
            # Embedded engines send zeros where they know no position.
            ":".join(f"{part:0{DIGITS}x}" for part in parts) if any(parts) else None,
            ascii([source[name] for name in STEP_FIELDS if name in source]),
            int(time_ms) if time_ms else None,
            str(transaction).encode().decode() if transaction else None,
            source.get("snapshot") == "incremental",
        )
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, RecursionError):
        raise BadRecord("its `source` has a position or time that cannot be read") from None


def opens_a_slot(position: str, after: str) -> bool:
    """Whether this is a new PostgreSQL slot's first transaction, further on in the same log.

    Such a position names no previous commit, so it looks lower than it is.
    """
    previous_commit, _, change = position.partition(":")
    return not int(previous_commit, 16) and change > after.partition(":")[0]


def _postgresql(source: Mapping[str, Any]) -> tuple[int, ...]:
    # The bare LSN goes backwards across interleaved transactions; the previous commit's cannot.
    previous_commit, change = json.loads(source["sequence"])
    return _whole(previous_commit or 0), _whole(change or 0)


def _binlog(source: Mapping[str, Any]) -> tuple[int, ...]:
    return _whole(source["file"].rpartition(".")[2]), _whole(source["pos"])


def _commit_lsn(source: Mapping[str, Any]) -> tuple[int, ...]:
    # SQL Server may send a transaction's changes out of `change_lsn` order.
    digits = source["commit_lsn"].replace(":", "")
    return () if digits.upper() == "NULL" else (int(digits, 16),)


def _whole(value: Any) -> int:
    return int(str(value))


_POSITIONS: tuple[tuple[str, Callable[[Mapping[str, Any]], tuple[int, ...]]], ...] = (
    ("file", _binlog),
    ("commit_lsn", _commit_lsn),
    ("commit_scn", lambda source: (_whole(source["commit_scn"]),)),
    ("sequence", _postgresql),
)
