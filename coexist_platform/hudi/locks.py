"""A table's two locks. Whoever needs both takes the writer's first."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from filelock import FileLock, Timeout

from coexist_platform.hudi.table import HudiTable
from coexist_platform.model.errors import Outage

Role = Literal["writing", "servicing"]

_PATIENCE: dict[Role, int] = {"writing": 600, "servicing": 3600}


@contextmanager
def table_lock(table: HudiTable, role: Role) -> Iterator[None]:
    """The kernel releases it when its holder dies, so a leftover file blocks nobody."""
    table.work_folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(table.work_folder / f"{role}.lock", timeout=_PATIENCE[role])
    try:
        lock.acquire()
    except Timeout:
        cause = f"Another process has been {role} it for {_PATIENCE[role] // 60} minutes."
        raise Outage(f"Table {table.name}", cause, "Wait for it, or end it.") from None
    try:
        yield
    finally:
        lock.release()


def is_being_serviced(table: HudiTable) -> bool:
    try:
        with FileLock(table.work_folder / "servicing.lock", timeout=0):
            return False
    except Timeout:
        return True
