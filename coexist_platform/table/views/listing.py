from typing import NamedTuple

COMMIT_PROPERTY = "coexist.instant"


class Listing(NamedTuple):
    """The files and columns that a view lists."""

    files: frozenset[str]
    """Relative to the table's folder."""
    columns: tuple[str, ...]

    commit: str = ""
    """The Hudi instant that the view reflects."""

    def shows_the_same_as(self, other: "Listing | None") -> bool:
        return other is not None and bool(other.commit) and self[:2] == other[:2]
