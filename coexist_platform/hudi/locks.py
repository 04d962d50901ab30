"""A table's locks. Whoever needs several takes them in the order of `Role`."""

from contextlib import AbstractContextManager
from typing import Literal

from filelock import BaseFileLock, FileLock

from coexist_platform.config.locks import holding, is_held
from coexist_platform.hudi.table import HudiTable
from coexist_platform.model.errors import Outage

Role = Literal["writing", "servicing", "tidying"]

_PATIENCE: dict[Role, int] = {"writing": 600, "servicing": 3600, "tidying": 600}


def table_lock(table: HudiTable, role: Role) -> AbstractContextManager[None]:
    table.work_folder.mkdir(parents=True, exist_ok=True)
    cause = f"Another process has been {role} it for {_PATIENCE[role] // 60} minutes."
    refusal = Outage(f"Table {table.name}", cause, "Wait for it, or end it.")
    return holding(_lock(table, role), _PATIENCE[role], refusal)


def is_being_serviced(table: HudiTable) -> bool:
    return is_held(_lock(table, "servicing"))


def _lock(table: HudiTable, role: Role) -> BaseFileLock:
    return FileLock(table.work_folder / f"{role}.lock")
