"""Size-tiered merging, of log files and of journal files."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

_RATIO = 8
"""A file is written again only as part of one this many times its size, so a row seldom is."""


def sizes_from(sizes: Sequence[int]) -> list[int]:
    """For each file, its size and that of all later ones."""
    return list(accumulate(reversed(sizes)))[::-1]


def worth_merging(sizes: Sequence[int]) -> Iterator[int]:
    """The places of the files that are worth merging with all later ones."""
    return (n for n, total in enumerate(sizes_from(sizes)) if sizes[n] * _RATIO <= total)
