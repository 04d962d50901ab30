"""Choosing, grouping and comparing rows, a whole column at a time."""

from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Numbers = NDArray[np.int64]

NO_ROW = -1
"""Stands for null among row numbers."""


def to_mask(values: pa.Array | pa.ChunkedArray) -> Mask:
    """Null counts as false."""
    return np.array(values.fill_null(False), np.bool_)


def among(count: int, numbers: Iterable[int]) -> Mask:
    mask = np.zeros(count, np.bool_)
    mask[numbers if isinstance(numbers, np.ndarray) else list(numbers)] = True
    return mask


def between(numbers: Numbers, first: int, count: int) -> Numbers:
    """Those of the ascending numbers that lie in a range, counted from its start."""
    return numbers[numbers.searchsorted(first) : numbers.searchsorted(first + count)] - first


def chosen_rows(pieces: Iterable[pa.Table], choose: Callable[[pa.Table], Numbers]) -> Numbers:
    """What `choose` gives for each piece, counted from the start of the first."""
    chosen, first = [np.empty(0, np.int64)], 0
    for piece in pieces:
        chosen.append(choose(piece) + first)
        first += len(piece)
    return np.concatenate(chosen)


def nullable(numbers: Numbers) -> pa.Array:
    return pa.array(numbers, mask=numbers == NO_ROW)


def pick(values: Numbers, numbers: Numbers, otherwise: Numbers | int = NO_ROW) -> Numbers:
    """`values[numbers]`, with `otherwise` where there is no row."""
    return np.where(numbers == NO_ROW, otherwise, np.append(values, NO_ROW)[numbers])


def differ(first: pa.Array | pa.ChunkedArray, second: pa.Array | pa.ChunkedArray) -> Mask:
    """Null equals null, and nothing else."""
    return to_mask(pc.not_equal(first, second)) | to_mask(pc.xor(first.is_null(), second.is_null()))


def codes(values: pa.Array | Sequence[Hashable]) -> Numbers:
    """Equal values get equal numbers, counted from 0 in the order in which they first come."""
    if isinstance(values, pa.Array):
        return np.asarray(values.dictionary_encode("encode").indices, np.int64)
    numbering = {value: number for number, value in enumerate(dict.fromkeys(values))}
    if len(numbering) == 1:
        return np.zeros(len(values), np.int64)
    return np.fromiter(map(numbering.__getitem__, values), np.int64, len(values))


def paired(first: Numbers, second: Numbers) -> Numbers:
    """Codes for two columns of codes together."""
    kinds = second.max(initial=0) + 1
    return first if kinds == 1 else codes(pa.array(first * kinds + second))


def ranks(values: pa.Array) -> Numbers:
    """Numbers that sort as the values do. Null is the lowest."""
    return np.where(
        to_mask(values.is_null()), 0, np.asarray(pc.rank(values, tiebreaker="dense"), np.int64)
    )


def grouped(labels: Numbers) -> list[Numbers]:
    """The rows that have each label."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(labels) else []


def is_last(labels: Numbers) -> Mask:
    """For each row, whether no later row has its code."""
    last = np.zeros(labels.max(initial=0) + 1, np.int64)
    np.maximum.at(last, labels, np.arange(len(labels)))
    return np.asarray(last[labels] == np.arange(len(labels)))


def equal_pairs(few: NDArray[np.uint32], many: NDArray[np.uint32]) -> tuple[Numbers, Numbers]:
    """The places in each of every pair of equal values. `many` is sorted."""
    starts = many.searchsorted(few)
    counts = many.searchsorted(few, "right") - starts
    firsts = np.repeat(np.arange(len(few)), counts)
    return firsts, np.arange(len(firsts)) + (starts + counts - counts.cumsum())[firsts]
