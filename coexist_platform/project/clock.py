"""A clock for expiring retention and legal holds, protected against jumps.

Expiry deletes data permanently, so a forward jump of the system clock is not trusted at once. The
machine's uptime distinguishes a jump from time that has really passed.
"""

import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Literal

from coexist_platform.core.frozen import Frozen
from coexist_platform.io.atomic import replacing
from coexist_platform.project.project import Project

_TOLERANCE = 60
_DOUBT_AFTER_JUMP = 86_400
_DOUBT_AFTER_BOOT = 900
"""Seconds allowed after boot for the clock to sync, since uptime cannot measure downtime."""


class _Reading(Frozen):
    format: Literal[1] = 1
    boot: str
    uptime: float
    believed: float
    doubted_until: float | None = None
    """The uptime at which the system clock is trusted again."""


def uptime() -> float:
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


@cache
def boot_id() -> str:
    path = Path("/proc/sys/kernel/random/boot_id")
    return path.read_text() if path.exists() else ""


def trusted_now(project: Project) -> datetime:
    """The current time, ignoring a recent forward jump. Never later than the system clock."""
    path, wall, last = project.state_folder / "run" / "clock.json", time.time(), None
    with suppress(OSError, ValueError):
        last = _Reading.model_validate_json(path.read_bytes())
    now = _following(last, _Reading(boot=boot_id(), uptime=uptime(), believed=wall))
    is_recent = last and last.boot == now.boot and 0 <= now.uptime - last.uptime < _TOLERANCE
    if not (last and is_recent and last.doubted_until == now.doubted_until):
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        with suppress(OSError), replacing(path, draft) as out:  # Cleaning must work on a full disk.
            out.write(now.model_dump_json().encode())
        draft.unlink(missing_ok=True)
    return datetime.fromtimestamp(min(wall, now.believed), UTC)


def _following(last: _Reading | None, now: _Reading) -> _Reading:
    if last is None:
        return now
    if last.boot == now.boot and last.uptime <= now.uptime:
        expected = last.believed + now.uptime - last.uptime
        until = last.doubted_until or now.uptime + _DOUBT_AFTER_JUMP
    else:
        expected, until = last.believed + now.uptime, _DOUBT_AFTER_BOOT
    if abs(now.believed - expected) <= _TOLERANCE or now.uptime >= until:
        return now
    return now.but(believed=expected, doubted_until=until)


def is_waiting(until: float, longest_wait: float) -> bool:
    """Whether `until` is still ahead. One beyond `longest_wait` means the clock was set back."""
    return 0 < until - time.time() <= longest_wait
