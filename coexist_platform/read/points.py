"""Resolves a time to a point in a table's history, or explains why it is unavailable."""

from collections.abc import Sequence
from datetime import datetime, time

from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.errors import HistoryUnavailable, UsageError, suggest
from coexist_platform.core.names import ROUTER_FIELD
from coexist_platform.core.point import AskedTime, Point, When, from_ms, instant_time, parse_when
from coexist_platform.read.distant_past import is_in_reach, point_in_history
from coexist_platform.read.history import kept_extent
from coexist_platform.table.hudi.commits import Commit
from coexist_platform.table.stored import StoredTable

BEGINNING = Point(instant="000", sequence=0, width=0)


def point_of(commit: Commit) -> Point:
    checkpoint = commit.checkpoint
    return Point(
        instant=commit.instant, sequence=checkpoint.sequence, width=len(checkpoint.columns)
    )


def point_at(stored: StoredTable, when: When | None, *, of_rows: bool = False) -> Point | None:
    """The point at that time. Without a time, the last commit, or None if there is none.

    Only a read `of_rows` reaches through the history. The feed needs the journal.
    """
    stored.require_erasures_applied()
    if when is None:
        if commit := stored.table.last_commit():
            return point_of(commit)
        stored.table.require_intact()  # Its only commit may be torn.
        return None
    point = _find(stored, asked := parse_when(when, stored.place))
    if point and point.sequence >= stored.journal.horizon().sequence:
        return point
    if (
        of_rows
        and (point := point or point_in_history(stored, asked.ms))
        and is_in_reach(stored, point)
    ):
        return point
    raise out_of_reach(stored, f"It cannot be read as of {when}.", of_rows=of_rows)


def start_at(stored: StoredTable, when: When | None) -> Point:
    """Where changes are to start. Before a table's first commit, that is its beginning."""
    is_beginning = when in (None, BEGINNING.instant)
    asked = None if when is None or is_beginning else parse_when(when, stored.place, time.min)
    point = _find(stored, asked) if asked else None
    if (point or BEGINNING).sequence < stored.journal.horizon().sequence:
        since = "its beginning" if is_beginning else when
        raise out_of_reach(stored, f"It no longer has every change since {since}.")
    return point or BEGINNING


def stamped(stored: StoredTable, point: Point) -> Point:
    """Adds the write time and key types, so that a restore or retyping is detected later."""
    return point.but(
        written_ms=stored.journal.written_ms(point.sequence), key_types=key_types(stored)
    )


def key_types(stored: StoredTable) -> dict[str, str]:
    """The key columns' types. `int` counts as `long`, since widening changes no key."""
    key = stored.checkpoint().key_columns
    return {c.name: "long" if c.type.kind == "int" else str(c.type) for c in key}


def require_in_history(stored: StoredTable, point: Point) -> None:
    if not is_in_history(stored, point):
        cause = f"It has been restored or made anew since instant {point.instant}."
        raise HistoryUnavailable(stored.place, cause, "Look in a backup of that time.")


def is_in_history(stored: StoredTable, point: Point) -> bool:
    """False once the table has been restored from an earlier backup, or recreated."""
    if point.sequence > stored.checkpoint().sequence:
        return False
    return stored.journal.written_ms(point.sequence) in (None, point.written_ms)


def out_of_reach(stored: StoredTable, cause: str, *, of_rows: bool = False) -> HistoryUnavailable:
    earliest, extent = _earliest_time(stored), kept_extent(stored) if of_rows else None
    if extent and extent.start < stored.journal.horizon().sequence:
        earliest = from_ms(extent.start_ms)
    if earliest is None:
        remedy = "It has no rows yet; `coexist status` says what it is waiting for."
    else:
        remedy = f"The earliest time available is {earliest.isoformat(timespec='milliseconds')}."
    return HistoryUnavailable(stored.place, cause, remedy)


def _find(stored: StoredTable, asked: AskedTime) -> Point | None:
    commit, checkpoint = stored.table.commit_at(asked), stored.checkpoint()
    through = checkpoint.sequence
    if asked.is_instant and not (commit and commit.instant == instant_time(asked.at)):
        # An instant from before the clock was set back is later than commits that followed it.
        for reset in (r for r in checkpoint.clock_resets if r.to_ms <= asked.ms <= r.from_ms):
            commit, through = None, min(through, reset.through_sequence)
    if commit:
        return point_of(commit)
    # A rebuild starts a new timeline, so earlier times are found only in the journal.
    horizon, found = stored.journal.horizon(), stored.journal.last_written_by(asked.ms, through)
    if found is None and horizon.sequence and horizon.written_ms <= asked.ms:
        found = horizon.sequence, horizon.written_ms, horizon.width
    if found is None:
        return None
    sequence, written_ms, width = found
    return Point(instant=instant_time(from_ms(written_ms)), sequence=sequence, width=width)


def _earliest_time(stored: StoredTable) -> datetime | None:
    if not stored.checkpoint().sequence:
        return None
    written = from_ms(stored.journal.written_ms(max(1, stored.journal.horizon().sequence)) or 0)
    if stored.table.commit_at(AskedTime(written)) is None:
        return written
    commit = stored.table.first_commit_since(written)
    return commit.completed if commit else written


def columns_at(
    stored: StoredTable, now: Checkpoint, point: Point | None, names: Sequence[str] | None = None
) -> list[Column]:
    """The named columns, or all that the table had at that point, in today's types."""
    if point is None or not point.width:
        return []
    then = now.but(columns=now.columns[: point.width])
    chosen = []
    for name in [names] if isinstance(names, str) else map(str, names or ()):
        if (column := then.column(name)) is None:
            verb = "had no column `{}` then" if now.column(name) else "has no column `{}`"
            remedy = suggest(name, (column.name for column in then.columns))
            raise UsageError(stored.place, f"It {verb.format(name)}.", remedy)
        chosen.append(column)
    shown = (c for c in then.columns if c.name != ROUTER_FIELD or c in then.key_columns)
    return list(dict.fromkeys(chosen) or shown)
