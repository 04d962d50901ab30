"""Table locks. To avoid deadlock, take several in the order of `Role`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from coexist_platform.core.errors import Outage
from coexist_platform.io.leases import Lease, leased
from coexist_platform.io.locations import Location
from coexist_platform.io.locks import Lock, MakeLock

Role = Literal["writing", "servicing", "tidying"]

SPARK_ROLES: tuple[Role, ...] = ("writing", "servicing")
"""The locks under which Spark is called."""
_TIMEOUT: dict[Role, int] = {"writing": 600, "servicing": 3600, "tidying": 600}


@dataclass(frozen=True)
class TableLocks:
    folder: Path
    """The lock files' folder, named after the table."""
    make_lock: MakeLock
    leases: Location
    guarded: tuple[Location, ...]
    """The folders that the locks are for."""

    @contextmanager
    def leasing(self, role: Role) -> Iterator[Lease]:
        """Takes the lock, and yields a lease through which to change files."""
        with (
            self.holding(role) as lock,
            leased(self.leases, role, lock.confirm, self.guarded) as lease,
        ):
            yield lease

    def holding(self, role: Role, timeout: float | None = None) -> AbstractContextManager[Lock]:
        cause = f"Another process has been {role} it for {_TIMEOUT[role] // 60} minutes."
        refusal = Outage(f"Table {self.folder.name}", cause, "Wait for it, or end it.")
        return self._lock(role).holding(timeout or _TIMEOUT[role], refusal)

    def is_held(self, role: Role) -> bool:
        return self._lock(role).is_held()

    def _lock(self, role: Role) -> Lock:
        return self.make_lock(self.folder / f"{role}.lock")
