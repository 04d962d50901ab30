"""One change, in the target's own names, codes and keys."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

BEHIND_ANOTHER = "An earlier change to its row has not been delivered."


@dataclass(repr=False, eq=False, slots=True)
class WriteBackChange:
    """A function that takes these calls at most one of the three methods on each."""

    id: str
    """The idempotency key. It is the same each time that this change is sent."""
    table: str
    op: Literal["insert", "update", "delete"]
    key: dict[str, Any]
    """Finds the row. For an insert that the target is to number, it has a made-up key."""
    values: dict[str, Any]
    """The columns to write."""
    seen: dict[str, Any]
    """What the register last saw in the target. Write only if the row still has that."""
    needs_number: bool = False
    row_key: str = ""
    """The same for every change to one row of the target, for as long as that keeps its key."""
    also_seen: dict[str, list[Any]] = field(default_factory=dict)
    """Other values that the register knows the target may hold, as from an open conflict."""

    assigned: Any = None
    refusal: str | None = None
    may_pass: bool = False
    theirs: dict[str, Any] | None = None
    is_missing: bool = False

    def numbered(self, key: Any) -> None:
        """The key that the target has given to the inserted row."""
        self.assigned = key

    def refuse(self, cause: str, *, may_pass: bool = False) -> None:
        """Keeps the change for a person, or with `may_pass` for another try in a moment.

        The cause is stored and shown, so quote no value in it.
        """
        self.refusal, self.may_pass = cause, may_pass

    def conflict(self, **theirs: Any) -> None:
        """These columns hold other values than were seen, and were left as they are."""
        self.theirs = theirs

    def has_seen(self, name: str, value: Any) -> bool:
        """Whether it is safe to write that column, which now has this value."""
        known = (self.seen, self.values)
        return any(is_same(value, one[name]) for one in known if name in one) or any(
            is_same(value, one) for one in self.also_seen.get(name, ())
        )

    def __repr__(self) -> str:
        return f"<WriteBackChange {self.id}>"


def is_same(one: Any, other: Any) -> bool:
    """NaN equals NaN."""
    return bool(one == other or (one != one and other != other))


class Numbers(Protocol):
    """Lets a target make an insert safe against a kill, by noting its key before it commits."""

    def earlier(self, change: WriteBackChange) -> str | None: ...

    def note(self, changes: Sequence[WriteBackChange]) -> None: ...


class Target(Protocol):
    takes_net_changes: bool
    """If so, a batch has one change for each row, and otherwise one for each journal entry."""

    def offsets(self) -> dict[int, int]:
        """Noted before each batch, and given to `deliver` if that batch is sent again."""

    def deliver(
        self, changes: Sequence[WriteBackChange], numbers: Numbers, since: dict[int, int] | None
    ) -> None:
        """Leaves each outcome on its change. Raises Outage if the batch is to be sent again."""
