"""What a table did in ten minutes: how old its changes were, and what it wrote for them."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from coexist_platform.core.frozen import Frozen

PERIOD = 600
STEPS_IN_A_DOUBLING = 16

Written = Literal["logs", "base_files", "journal", "bookkeeping", "snapshots"]


class Rollup(Frozen):
    format: Literal[1] = 1
    ages: dict[int, int] = Field(default_factory=dict)
    """How many changes took 2 ** (step / 16) milliseconds, to the nearest step."""
    written: dict[Written, int] = Field(default_factory=dict)

    @property
    def changes(self) -> int:
        return sum(self.ages.values())

    @property
    def rewritten(self) -> int:
        """A snapshot is a load, and no cost of the day's changes."""
        return sum(size for kind, size in self.written.items() if kind != "snapshots")

    def age_seconds(self, share: float) -> float | None:
        """The age that this share of the changes did not exceed, to within 2%."""
        left = math.ceil(share * self.changes)
        for step in sorted(self.ages):
            if (left := left - self.ages[step]) <= 0:
                return float(f"{2 ** (step / STEPS_IN_A_DOUBLING) / 1000:.3g}")
        return None


class RollupMark(Frozen):
    """How far a table has been rolled up."""

    format: Literal[1] = 1
    began: float | None = None
    sequence: int = 0
    data_files: float = 0
    other_files: float = 0


def in_all(rollups: Iterable[Rollup]) -> Rollup:
    ages, written = Counter[int](), Counter[Written]()
    for rollup in rollups:
        ages.update(rollup.ages)
        written.update(rollup.written)
    return Rollup(ages=ages, written=written)
