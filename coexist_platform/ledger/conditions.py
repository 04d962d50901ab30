"""The state of each stream and write-back: paused, stopped for an operator, or waiting to retry."""

import time
from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from typing import Any

import sqlalchemy as sa

from coexist_platform.core.errors import TableStopped, describe
from coexist_platform.core.signature import Signature
from coexist_platform.ledger.database import Database
from coexist_platform.ledger.schema import conditions
from coexist_platform.project.clock import is_waiting
from coexist_platform.project.table_spec import TableSpec

_LONGEST_WAIT = 60
_CLEARED: dict[str, Any] = {"problem": None, "stop_reason": None, "failures": 0, "retry_at": 0}


@dataclass(frozen=True)
class Condition:
    paused: bool = False
    problem: str | None = None
    stop_reason: str | None = None
    spec_digest: str | None = None
    """The digest of the table file at the failure. Editing the file triggers a retry."""
    accepted: str | None = None
    """The stop reason that an operator has overridden, once."""
    failures: int = 0
    retry_at: float = 0
    pause_signature: str | None = None
    """As JSON. Release 0.1.0 kept none."""

    @property
    def pause(self) -> str:
        """For example, "paused by Kari on 2026-03-02 08:15 UTC: month end"."""
        if not self.pause_signature:
            return "paused"
        return f"paused {Signature.model_validate_json(self.pause_signature).attribution}"

    def is_ready(self, spec: TableSpec) -> bool:
        is_held_up = self.stop_reason or is_waiting(self.retry_at, _LONGEST_WAIT)
        return not self.paused and (not is_held_up or self.spec_digest != spec.digest)


class Conditions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> defaultdict[str, Condition]:
        with self._database.transaction() as connection:
            return _load(connection)

    def of(self, table: str) -> Condition:
        return self.all()[table]

    def pause(self, table: str, signature: Signature) -> None:
        self._update(table, paused=True, pause_signature=signature.model_dump_json())

    def resume(self, table: str, accepted: str | None = None) -> None:
        self._update(table, paused=False, pause_signature=None, accepted=accepted, **_CLEARED)

    def record_success(self, table: str, *, acceptance_used: bool = False) -> None:
        self._update(table, **_CLEARED, **({"accepted": None} if acceptance_used else {}))

    def record_failure(self, spec: TableSpec, error: Exception, name: str = "") -> None:
        """By default it is the failure of the table's stream."""
        failures = self.of(name := name or spec.stream_name).failures + 1
        self._update(
            name,
            problem=describe(error),
            stop_reason=error.reason.value if isinstance(error, TableStopped) else None,
            spec_digest=spec.digest,
            failures=failures,
            retry_at=time.time() + min(2 ** min(failures, 10), _LONGEST_WAIT),
        )

    def _update(self, table: str, **changes: Any) -> None:
        with self._database.transaction() as connection:
            current = _load(connection)[table]
            if (changed := replace(current, **changes)) != current:
                connection.execute(conditions.delete().where(conditions.c.table_name == table))
                connection.execute(conditions.insert().values(table_name=table, **asdict(changed)))


def _load(connection: sa.Connection) -> defaultdict[str, Condition]:
    rows = [dict(row) for row in connection.execute(conditions.select()).mappings()]
    return defaultdict(Condition, {row.pop("table_name"): Condition(**row) for row in rows})
