"""What changed in one row, when, and from which system."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from coexist_platform.core.arrow import plain_values
from coexist_platform.core.names import SEQUENCE
from coexist_platform.core.values import to_json
from coexist_platform.read.filters import condition, key_filters
from coexist_platform.read.history import all_versions
from coexist_platform.read.points import columns_at, point_at
from coexist_platform.read.rows import record_key
from coexist_platform.table.history import ERA, OP, RECORDED_FROM, SOURCE, VALID_FROM
from coexist_platform.table.stored import StoredTable


class RowVersion(NamedTuple):
    op: str
    source: str | None
    valid_from: datetime | None
    recorded_from: datetime | None
    changed: list[str]
    row: dict[str, Any] | None


def row_history(stored: StoredTable, key: Any) -> Iterator[RowVersion]:
    """Oldest first."""
    if (point := point_at(stored, None)) is None or not point.width:
        return
    columns = columns_at(stored, checkpoint := stored.checkpoint(), point)
    filters = zip(
        checkpoint.key_columns, key_filters(stored.place, checkpoint.key_columns, key), strict=True
    )
    conditions = [condition(stored.place, column, "=", value) for column, (_, _, value) in filters]
    versions: list[tuple[dict[str, Any], tuple[Any, ...]]] = []
    keys = record_key(conditions, checkpoint.key_columns)
    for rows in all_versions(stored, point.sequence, columns, keys):
        for one in conditions:
            rows = rows.filter(one.is_met(rows))
        facts = rows.select([ERA, SEQUENCE, OP, SOURCE, VALID_FROM, RECORDED_FROM]).to_pylist()
        cells = ([to_json(v, c.type) for v in plain_values(rows[c.name], c.type)] for c in columns)
        versions += zip(facts, zip(*cells, strict=True), strict=True)
    before: dict[str, Any] = {}
    for its, values in sorted(versions, key=lambda one: (one[0][ERA], one[0][SEQUENCE])):
        row = (
            {} if its[OP] == "delete" else {c.name: v for c, v in zip(columns, values, strict=True)}
        )
        changed = [name for name, value in row.items() if value != before.get(name)]
        yield RowVersion(
            its[OP], its[SOURCE], its[VALID_FROM], its[RECORDED_FROM], changed, row or None
        )
        before = row
