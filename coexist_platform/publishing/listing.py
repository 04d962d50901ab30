from typing import NamedTuple


class Listing(NamedTuple):
    """What a view shows."""

    files: frozenset[str]
    """Relative to the table's folder."""
    columns: tuple[str, ...]
