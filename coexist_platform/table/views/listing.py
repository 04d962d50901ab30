from typing import NamedTuple

COMMIT_PROPERTY = "coexist.instant"


class Listing(NamedTuple):
    """What a view shows."""

    files: frozenset[str]
    """Relative to the table's folder."""
    columns: tuple[str, ...]

    commit: str = ""
    """The instant that they show the table as of."""

    def shows_the_same_as(self, other: "Listing | None") -> bool:
        return other is not None and bool(other.commit) and self[:2] == other[:2]
