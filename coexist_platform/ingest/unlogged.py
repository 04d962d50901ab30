"""Values that a source leaves out of its log, and that Debezium then sends as null.

Such a column is null in both images of an update, while the table has a value for it.
"""

from collections.abc import Callable

import numpy as np

from coexist_platform.core.arrow import plain_values, values_differ
from coexist_platform.core.checkpoint import Checkpoint, Column, Stream
from coexist_platform.core.errors import StopReason
from coexist_platform.core.masks import NO_ROW, Mask, Numbers, among, pick, to_mask
from coexist_platform.ingest.batch import EndBatch, Override
from coexist_platform.ingest.chains import Chains
from coexist_platform.ingest.displaced import deletes_of_moves
from coexist_platform.ingest.lookup import Earlier
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ingest.routing import unknown_rows
from coexist_platform.ingest.snapshots import overlap_a_snapshot
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import ChangeBatch, Op, RecordGroup, RowName
from coexist_platform.sources.debezium.fields import Field

_FILLERS = (0, "", b"", "0")
"""What Debezium sends for a column that cannot be null."""


def mark_unlogged(
    spec: TableSpec,
    checkpoint: Checkpoint,
    changes: ChangeBatch,
    pool: RowPool,
    earlier: Earlier,
    override: Override,
) -> Checkpoint:
    """Marks those values as unavailable. Stops where it cannot be told that they are unchanged."""
    may_omit = changes.whose_group(lambda group: group.info.may_omit_values)
    is_binlog = changes.whose_group(lambda group: group.info.is_binlog)
    if spec.append_only or not (may_omit | is_binlog).any():
        return checkpoint
    stream, rows = checkpoint.stream(spec.source_name), _Images(changes, pool, earlier)
    lost = [
        (rows.lost_by_binlog(column) & is_binlog) | rows.hidden_by_filler(column, spec, stream)
        for column in pool.plan.columns
    ]
    is_lost = np.any(lost, axis=0) & ~overlap_a_snapshot(changes, stream.snapshot)
    if is_lost.any() and not override.passes(StopReason.UNKNOWN_ROWS):
        number = int(is_lost.argmax())
        name = next(c.name for c, its in zip(pool.plan.columns, lost, strict=True) if its[number])
        cause = (
            f"This change does not say what `{name}` held, so the source is not logging whole "
            "rows. MySQL needs `binlog_row_image=FULL`, and Oracle supplemental logging of all "
            "columns."
        )
        stop = unknown_rows(spec, changes.record(number).address, cause, "take it as it was sent")
        raise EndBatch(changes["index"][number].as_py(), stop)
    if not may_omit.any():
        return checkpoint
    names = [
        column.name
        for column in pool.plan.columns
        if column.name in stream.unlogged or (rows.lack_old_value(column) & may_omit).any()
    ]
    for name in names:
        for row in rows.afters[rows.leave_out(name) & may_omit].tolist():
            pool.unavailable[row].append(name)
    return checkpoint.with_stream(spec.source_name, stream.but(unlogged=tuple(names)))


class _Images:
    """For each change, its two images and the row that the table has before it."""

    def __init__(self, changes: ChangeBatch, pool: RowPool, earlier: Earlier) -> None:
        self._changes, self._pool = changes, pool
        self._is_sound, self._is_update = ~changes.has("fault"), changes.are(Op.UPDATE)
        self.afters = changes.numbers("after", NO_ROW)
        self._befores = pool.add_images(changes, "before", self._is_sound)
        self._held = Chains(changes, earlier, pool).before(
            np.where(self._is_sound, self.afters, NO_ROW)
        )
        self._rows = pool.table()

    def lack_old_value(self, column: Column) -> Mask:
        """The changes whose before image has null where the table has a value."""
        is_sent = self._whose_field(column.name, lambda _: True)
        return (
            is_sent
            & self._is_null(column.name, self._befores)
            & self._has_value(column.name, self._held)
        )

    def leave_out(self, name: str) -> Mask:
        """The updates and key changes that have null in both images, or may have."""
        changes, deletes = self._changes, deletes_of_moves(self._changes)
        is_update = self._is_update & (self._held != NO_ROW) & self._is_null(name, self._befores)
        is_move = changes.are(Op.INSERT) & (changes.carry("old_key") | (deletes != NO_ROW))
        is_move &= ~self._has_value(name, pick(self._befores, deletes))
        is_sent = self._whose_field(name, lambda _: True, "after")
        is_left_out: Mask = (is_update | is_move) & is_sent & self._is_sound
        return is_left_out & self._is_null(name, self.afters)

    def lost_by_binlog(self, column: Column) -> Mask:
        """A binlog's partial images look alike for a value that is kept and one that is cleared."""
        is_lost = (
            self._is_update & self.lack_old_value(column) & self._is_null(column.name, self.afters)
        )
        if is_lost.any() and column.type.kind != "binary":
            # A foreign key's SET NULL is not logged either, but it leaves the other columns.
            others = (c.name for c in self._pool.plan.columns if c not in self._pool.plan.identity)
            is_lost &= ~np.any([self._has_value(name, self._befores) for name in others], axis=0)
        return is_lost

    def hidden_by_filler(self, column: Column, spec: TableSpec, stream: Stream) -> Mask:
        """Oracle's updates in which a default or a zero stands for another value in both images."""
        name, is_hidden = column.name, np.zeros(len(self._changes), np.bool_)
        is_translated = name in spec.source.codes or name in spec.source.references
        is_oracle = self._changes.whose_group(lambda group: group.info.connector == "oracle")
        if is_translated or not is_oracle.any() or not (stream.is_whole or stream.unlogged):
            return is_hidden
        has_default = self._whose_field(name, lambda field: field.has_default)
        chosen = is_oracle & self._is_update & self._has_value(name, self._held)
        chosen &= has_default | self._whose_field(name, lambda field: not field.optional)
        numbers = np.flatnonzero(chosen & self._has_value(name, self._befores))
        before, after, held = (
            self._rows[name].take(side[numbers])
            for side in (self._befores, self.afters, self._held)
        )
        is_odd = ~values_differ(before, after, column.type) & values_differ(
            before, held, column.type
        )
        values = plain_values(before.filter(is_odd), column.type)
        is_hidden[numbers[is_odd]] = [value in _FILLERS for value in values]
        return is_hidden | (among(len(is_hidden), numbers[is_odd]) & has_default)

    def _whose_field(
        self, name: str, test: Callable[[Field], bool], image: RowName = "before"
    ) -> Mask:
        def passes(group: RecordGroup) -> bool:
            rows = group.rows.get(image)
            field = self._pool.plan.bindings.get(rows.schema, {}).get(name) if rows else None
            return field is not None and test(field)

        return self._changes.whose_group(passes)

    def _has_value(self, name: str, rows: Numbers) -> Mask:
        return np.append(to_mask(self._rows[name].is_valid()), False)[rows]

    def _is_null(self, name: str, rows: Numbers) -> Mask:
        """As the source sent it, and not since it was a placeholder or could not be read."""
        made_null = [row for row, names in self._pool.nulled.items() if name in names]
        return ~self._has_value(name, rows) & ~np.isin(rows, [NO_ROW, *made_null])
