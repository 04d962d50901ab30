"""Where a reader's merge goes when it is too large for memory. It holds rows, so it stays in the
project, where an erasure can clear it and a proof can search it."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

from coexist_platform.core.errors import CoexistError
from coexist_platform.io.locations import remove_tree


def new_spill(folder: Path) -> Path:
    """hudi-rs makes it only if it spills, so a reader seldom needs the right to write."""
    with suppress(CoexistError, PermissionError):  # Another user's is left to the project's owner.
        clear_abandoned(folder)
    return folder / f"{_identity(os.getpid())}-{uuid.uuid4().hex}"


def clear_abandoned(folder: Path) -> None:
    """What killed processes have left."""
    for spill in folder.glob("*"):
        pid = spill.name.partition("-")[0]
        if not (pid.isdigit() and spill.name.startswith(f"{_identity(int(pid))}-")):
            remove_tree(spill)


def _identity(pid: int) -> str:
    """Process ids are reused. The start is counted from boot, which setting the clock leaves."""
    with suppress(psutil.NoSuchProcess):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return f"{pid}-{round(process.create_time() - psutil.boot_time(), 1)}"
    return "ended"
