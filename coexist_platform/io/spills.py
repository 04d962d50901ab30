"""Spill folders for hudi-rs merges that exceed memory. They contain rows, so they stay in the
project, where erasure can clear them and verification can find them."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

from coexist_platform.core.errors import CoexistError
from coexist_platform.io.locations import remove_tree


def new_spill(folder: Path) -> Path:
    """A new spill path. hudi-rs creates it only on spilling, so few reads need write access."""
    with suppress(CoexistError, PermissionError):  # Another user's spill is left for the owner.
        clear_abandoned(folder)
    return folder / f"{_identity(os.getpid())}-{uuid.uuid4().hex}"


def clear_abandoned(folder: Path) -> None:
    """Removes the spill folders of processes that have ended."""
    for spill in folder.glob("*"):
        pid = spill.name.partition("-")[0]
        if not (pid.isdigit() and spill.name.startswith(f"{_identity(int(pid))}-")):
            remove_tree(spill)


def _identity(pid: int) -> str:
    """Pid and start time, as pids are reused. Counted from boot, to survive clock changes."""
    with suppress(psutil.NoSuchProcess):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return f"{pid}-{round(process.create_time() - psutil.boot_time(), 1)}"
    return "ended"
