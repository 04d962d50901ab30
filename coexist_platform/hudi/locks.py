"""A table's locks. Whoever needs several takes them in the order of `Role`."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from coexist_platform.config.locks import Lock, MakeLock
from coexist_platform.model.errors import Outage

Role = Literal["writing", "servicing", "tidying"]

_PATIENCE: dict[Role, int] = {"writing": 600, "servicing": 3600, "tidying": 600}


@dataclass(frozen=True)
class TableLocks:
    folder: Path
    """It is named after the table."""
    make_lock: MakeLock

    def holding(self, role: Role) -> AbstractContextManager[Lock]:
        cause = f"Another process has been {role} it for {_PATIENCE[role] // 60} minutes."
        refusal = Outage(f"Table {self.folder.name}", cause, "Wait for it, or end it.")
        return self._lock(role).holding(_PATIENCE[role], refusal)

    def is_held(self, role: Role) -> bool:
        return self._lock(role).is_held()

    def _lock(self, role: Role) -> Lock:
        return self.make_lock(self.folder / f"{role}.lock")
