"""What the steps of a batch pass to one another."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from coexist_platform.core.errors import StopReason, TableStopped
from coexist_platform.sources.debezium.events import Event

IN_FLIGHT_MS = 10_000
"""A record this young may have overtaken one in another partition or topic."""

EntryOp = Literal["insert", "update", "delete", "unchanged"]


@dataclass(slots=True, repr=False)
class Change:
    """An event whose rows are in the batch's pool. Numbers are rows of that pool."""

    index: int
    event: Event
    fault: str | None = None
    key: str | None = None
    identity: str | None = None
    """The row as the source knows it. It differs from `key` where Kafka's key does."""
    old_identity: str | None = None
    after: int | None = None
    before: int | None = None
    """The row as the source had it. Only tables with several sources need it."""
    unavailable: tuple[str, ...] = ()
    fingerprint: int | None = None
    key_row: int = -1
    """Its key alone, where it has no `after`."""
    is_listed: bool = False
    """Its row is or was an erased person's, so the table may not hold what the source does."""
    is_suppressed: bool = False


class Entry(NamedTuple):
    """What a change did to one key: a line of the journal."""

    change: Change
    op: EntryOp
    key: str
    before: int | None
    after: int | None


class Barrier(Exception):
    """The batch must end before this event. What comes before it can still be committed."""

    def __init__(self, index: int, stop: TableStopped | None = None) -> None:
        self.index = index
        self.stop = stop


class Waiting(Barrier):
    """Another intake has to come further first."""

    def __init__(self, index: int, what_for: str) -> None:
        super().__init__(index)
        self.what_for = what_for


class TruncateBarrier(Barrier):
    """A truncate is applied by itself, since it touches rows that no event names."""


@dataclass
class Override:
    """A person's leave to pass one stop."""

    accepted: str | None = None
    used: bool = False

    def passes(self, reason: StopReason) -> bool:
        if self.used or self.accepted != reason:
            return False
        self.used = True
        return True
