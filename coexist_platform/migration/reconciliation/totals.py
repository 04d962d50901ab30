"""Exact control totals, for the source and for the register."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import MAX_PREC, Context, Decimal

import pyarrow as pa

from coexist_platform.core.arrow import plain_values
from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.errors import UsageError, suggest
from coexist_platform.core.reconciliation import Total, grouping
from coexist_platform.core.values import to_text
from coexist_platform.project.table_spec import TableSpec

_EXACT = Context(MAX_PREC)
_PARTS = {"year": 1, "month": 2, "day": 3}
Group = tuple[str | None, ...]


@dataclass(frozen=True)
class TotalLine:
    sum: str
    by: dict[str, str | None]
    source: str
    register: str

    @property
    def agrees(self) -> bool:
        return Decimal(self.source) == Decimal(self.register)


class Totals:
    """Accumulates the control totals, skipping any whose columns are not all compared."""

    def __init__(self, spec: TableSpec, checkpoint: Checkpoint, compared: Sequence[Column]) -> None:
        self._columns = {
            total: columns
            for total in spec.reconcile.totals
            if set(columns := _columns(spec, checkpoint, total)) <= set(compared)
        }
        self._sums: dict[tuple[Total, Group], list[Decimal]] = defaultdict(lambda: [Decimal(0)] * 2)

    def add(self, rows: pa.Table, *, source: bool, register: bool) -> None:
        for total, (summed, *by) in self._columns.items():
            periods = [grouping(written)[1] for written in total.by]
            groups = [
                _labels(rows, column, period) for column, period in zip(by, periods, strict=True)
            ]
            for amount, *group in zip(
                plain_values(rows[summed.name], summed.type), *groups, strict=True
            ):
                sums = self._sums[total, tuple(group)]
                for side in (side for side, is_in in enumerate((source, register)) if is_in):
                    sums[side] = _EXACT.add(sums[side], Decimal(amount or 0))

    def lines(self) -> Iterator[TotalLine]:
        for (total, group), sums in sorted(self._sums.items(), key=lambda item: repr(item[0])):
            yield TotalLine(
                total.sum, dict(zip(total.by, group, strict=True)), *(f"{s:f}" for s in sums)
            )


def _labels(rows: pa.Table, column: Column, period: str | None) -> list[str | None]:
    def label(value: object) -> str:
        text = to_text(value, column.type)
        return "-".join(text.partition("T")[0].rsplit("-", 2)[: _PARTS[period]]) if period else text

    values = plain_values(rows[column.name], column.type)
    labels = {value: label(value) for value in set(values) - {None}}
    return [labels.get(value) for value in values]


def _columns(spec: TableSpec, checkpoint: Checkpoint, total: Total) -> list[Column]:
    columns: list[Column] = []
    for name, period in ((total.sum, None), *map(grouping, total.by)):
        if (column := checkpoint.column(name)) is None:
            remedy = suggest(name, (column.name for column in checkpoint.columns))
            raise UsageError(spec.file, f"`totals` names `{name}`, which is no column.", remedy)
        is_date = column.type.kind.startswith(("date", "timestamp"))
        is_exact = column.type.kind in ("int", "long", "decimal", "decimal_text")
        if column.type.children or (period and not is_date) or not (columns or is_exact):
            cause = f"`totals` cannot use `{name}` that way, since it is {column.type}."
            raise UsageError(
                spec.file, cause, "Sum whole numbers or decimals, by periods of dates."
            )
        columns.append(column)
    return columns
