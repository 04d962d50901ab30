"""The control totals that a table file asks for, and what is kept of a reconciliation."""

import re
from datetime import datetime
from typing import Literal

from coexist_platform.core.cron import Cron
from coexist_platform.core.frozen import Frozen
from coexist_platform.core.names import Names
from coexist_platform.core.units import count

_PERIOD = re.compile(r"(year|month|day)\((.+)\)")


def grouping(written: str) -> tuple[str, str | None]:
    """A column, and the period that its dates are grouped by."""
    match = _PERIOD.fullmatch(written)
    return (match[2].strip(), match[1]) if match else (written, None)


class Total(Frozen):
    sum: str
    by: Names = ()


class Reconciling(Frozen):
    schedule: Cron = "45 2 * * *"
    totals: tuple[Total, ...] = ()


class Reconciliation(Frozen):
    """Counts only, so that erasure has nothing to find here."""

    format: Literal[1, 2] = 2
    table: str
    source: str
    processes: tuple[str, ...]
    at: datetime
    """When it began."""
    seconds: float = 0
    rows: int = 0
    """Those in the source that were compared."""
    missing: int = 0
    """In the source, and not in the register."""
    extra: int = 0
    different: int = 0
    unreadable: int = 0
    """Rows of the source with a value that the register could not hold."""
    unsettled: int = 0
    """They changed each time that they were looked at."""
    erased: int = 0
    repaired: int = 0
    not_compared: tuple[str, ...] = ()
    missing_columns: tuple[str, ...] = ()
    """The source has them, the register does not, and nobody has excluded them."""
    problem: str | None = None

    @property
    def is_clean(self) -> bool:
        wrong = self.missing + self.extra + self.different + self.unreadable
        return not (self.problem or self.missing_columns) and wrong == self.repaired

    @property
    def summary(self) -> str:
        if self.problem:
            return self.problem
        names = ("missing", "extra", "different", "unreadable", "repaired", "unsettled", "erased")
        parts = [f"{getattr(self, name):,} {name}" for name in names if getattr(self, name)]
        verdict = ["no difference"] * (self.is_clean and not self.repaired)
        parts += [f"{count(len(self.missing_columns), 'column')} missing"] * bool(
            self.missing_columns
        )
        text = f"{count(self.rows, 'row')} of {self.source}: {', '.join([*verdict, *parts])}."
        if self.missing_columns:
            text += (
                f" The register lacks {', '.join(self.missing_columns)}: have the connector send "
                f"that and run `coexist resnapshot {self.table}`, or `exclude` it."
            )
        if self.not_compared:
            text += f" Not compared, for their types: {', '.join(self.not_compared)}."
        return text
