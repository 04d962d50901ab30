"""Applies one source's changes, one by one, to a table that has several sources.

Each value is taken only from its owner.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from coexist_platform.ingest.batch import Change, Entry
from coexist_platform.ingest.displaced import Displaced
from coexist_platform.ingest.lookup import Deleted
from coexist_platform.ingest.multisource.cells import Cells
from coexist_platform.ingest.multisource.conflicts import ConflictTracker
from coexist_platform.ingest.multisource.owners import Owners
from coexist_platform.ingest.pool import RowPool
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import Op, RecordGroup
from coexist_platform.table.journal.conflicts import EXISTENCE, Conflict

NO_BEFORE_IMAGE = (
    "It has no full before image, so its changes cannot be told from what other sources own. Have "
    "the source log whole rows (PostgreSQL: REPLICA IDENTITY FULL; MySQL: binlog_row_image=FULL)."
)


def has_exact_positions(group: RecordGroup) -> bool:
    """Whether a delete and an insert at one position are a key change, with or without headers."""
    return group.info.connector == "postgresql"


class Merge:
    """Numbers are rows of `cells`, which begin with the pool's."""

    def __init__(
        self,
        spec: TableSpec,
        pool: RowPool,
        cells: Cells,
        stored: Mapping[str, int],
        owners: Owners,
        disputes: ConflictTracker,
        empty_row: int,
        displaced: Displaced,
        deleted: Iterable[Deleted],
    ) -> None:
        self.entries: list[Entry] = []
        self.echoes: list[int] = []
        """The changes that echo another source's values, and change some of their own."""
        self._source, self._is_written_to = spec.source_name, bool(spec.source.write_back)
        self._own_key = spec.source.own_key
        self._empty_row = empty_row
        self._displaced = displaced
        self._deleted: dict[str | None, dict[str, int]] = defaultdict(dict)
        """For each position, the rows that were deleted there, by key."""
        self._last_deleted: dict[str, int] = {}
        for one in deleted:
            self._deleted[one.position][pool.keys[one.row].as_py()] = one.row
        self._pool = pool
        self._cells = cells
        self._rows = dict(stored)
        self._owners = owners
        self._disputes = disputes
        self._key_names = [column.name for column in pool.plan.key]
        waiting = {c.key: c.theirs for c in disputes.open if c.source == self._source}
        self._keys = {pool.identity(row): key for key, row in (*waiting.items(), *stored.items())}
        self._keys.pop(None, None)

    def apply(self, changes: Iterable[Change]) -> None:
        for change in changes:
            written = len(self.entries)
            if change.is_suppressed:
                self._suppress(change)
            elif not change.fault:
                self._delete(change) if change.op is Op.DELETE else self._upsert(change)
            if not change.fault and len(self.entries) == written:
                # Journaled all the same, so that a repeat of it is known.
                name = "" if change.is_suppressed else change.key or change.identity or ""
                self.entries.append(Entry(change.number, "unchanged", name, None, None))

    def _suppress(self, change: Change) -> None:
        # A module may have given the row a number that is somebody else's.
        key = self._known_key(change) or (None if self._own_key else change.key)
        if key in self._rows and self._owns(EXISTENCE, self._rows[key]):
            self._write(change, key, None)

    def _delete(self, change: Change) -> None:
        if not (key := self._known_key(change) or change.key) or self._is_taken(change, key):
            return
        if (hidden := self._displaced.take(change, change.identity, self._rows.get(key))) is None:
            self._remove(change, key)
        else:
            self._deleted[change.position][key] = hidden

    def _remove(self, change: Change, key: str) -> None:
        row = self._rows.get(key)
        if row is not None and self._owns(EXISTENCE, row):
            self._write(change, key, None)
            return
        if row is None and self._is_written_to:  # It may have numbered a row that was gone by then.
            self._disputes.withdraw(self._source, key)
        for earlier in self._disputes.of(self._source, key):  # Its own values go with its row.
            self._disputes.settle(earlier, self._own_columns(earlier, earlier.theirs))
        self._disputes.note(change, self._source, key, "delete", [EXISTENCE], row or 0, row)

    def _upsert(self, change: Change) -> None:
        key, after, old_key = change.key, change.after, self._known_key(change)
        assert key is not None
        assert after is not None
        is_move = change.op is Op.INSERT and not self._own_key
        if is_move and old_key in (None, key) and has_exact_positions(change.group):
            old_key = (
                next(iter(self._deleted.get(change.position, ())), old_key)
                if change.position
                else old_key
            )
        row, moves = self._rows.get(key), old_key not in (None, key)
        if change.op is not Op.SNAPSHOT and self._is_taken(change, key):
            change.fault = f"Another row of {self._source} has the same key in the register."
        elif (written := self._written(change, row, is_whole=moves)) is not None:
            if moves and old_key:
                after = self._move(change, old_key, after, written)
            self._keys[change.identity] = key
            if (
                row is not None
                and moves
                and is_move
                and change.transaction
                and self._owns(EXISTENCE, row)
            ):
                self._displaced.add(change, change.identity, row)
                self._write(change, key, row := None)
            if row is None:
                self._insert(change, key, after, written)
            else:
                self._update(change, key, row, written)

    def _move(self, change: Change, old_key: str, after: int, written: Sequence[str]) -> int:
        """Returns the row under its new key. What others own of it goes with it."""
        self._disputes.withdraw(self._source, old_key)
        # Once its row has been deleted, the old key may be another's.
        deleted = self._deleted.get(change.position, {}).get(old_key)
        is_gone = deleted is not None and (change.op is Op.INSERT or old_key not in self._rows)
        if deleted is None and change.op is Op.INSERT and old_key not in self._rows:
            deleted, is_gone = self._last_deleted.get(old_key), True
        if (old := deleted if is_gone else self._rows.get(old_key)) is None:
            return after
        if self._own_key and not self._owns(EXISTENCE, old):
            # Only the cross-reference has changed.
            if not is_gone:
                self._write(
                    change, old_key, self._cells.overlaid(old, self._empty_row, self._own_key)
                )
            return after
        if not is_gone:
            self._remove(change, old_key)
        mine = [name for name in written if self._owns(name, old)]
        return self._cells.overlaid(old, after, [*self._key_names, *mine])

    def _is_taken(self, change: Change, key: str) -> bool:
        """Whether the register's row is another of this module's, which it has not deleted."""
        if (row := self._rows.get(key)) is None or not self._own_key:
            return False
        ours = change.key_row if change.after is None else change.after
        assert ours is not None
        is_linked = self._cells.value(row, self._own_key[0]) is not None
        is_another = is_linked and bool(self._cells.differing(row, ours, self._own_key))
        return is_another and not self._disputes.has_deleted(self._source, key)

    def _own_columns(self, conflict: Conflict, row: int) -> list[str]:
        texts = self._cells.texts(row)
        return [n for n in conflict.columns if n and self._owners.of(n, texts) == conflict.source]

    def _insert(self, change: Change, key: str, new: int, written: Sequence[str]) -> None:
        if not self._owns(EXISTENCE, new):
            # A snapshot writes nothing. It is kept only for what the source owns of the row.
            mine = [name for name in written if self._owns(name, new)]
            if change.op is not Op.SNAPSHOT or mine:
                names = [EXISTENCE, *(mine if change.op is Op.SNAPSHOT else written)]
                self._disputes.note(change, self._source, key, "insert", names, new, None)
            return
        # A new row starts with its maker's values, but for those that their owners have sent.
        row, echoed = new, set[str]()
        for early in self._disputes.waiting_for(key):
            names = self._own_columns(early, new)
            echoed |= set(names) - set(self._cells.differing(new, early.theirs, names))
            row = self._cells.overlaid(row, early.theirs, names)
            self._disputes.applied_late(early, names)
        self._write(change, key, row)
        # An owner that took the maker's value, and has changed it since, overrules nothing.
        if overruled := self._cells.differing(new, row, [n for n in written if n not in echoed]):
            self._dispute(change, key, row, overruled)

    def _update(self, change: Change, key: str, row: int, written: Sequence[str]) -> None:
        """Every column is judged by the row as it was, even if this change moves it elsewhere."""
        assert change.after is not None
        # An insert that finds its row is an echo, perhaps from before the row came to this scope.
        is_insert = change.op is Op.INSERT
        judged_by = (row, change.after) if is_insert else (row,)
        mine = [name for name in written if all(self._owns(name, one) for one in judged_by)]
        self._disputes.caught_up(self._source, key, [*mine, *([EXISTENCE] * is_insert)])
        if changed := self._cells.differing(change.after, row, mine):
            self._write(change, key, self._cells.overlaid(row, change.after, changed))
        others = [name for name in written if name not in mine]
        if changed and len(self._cells.differing(change.after, row, others)) < len(others):
            self.echoes.append(change.number)
        self._dispute(change, key, self._rows[key], others)

    def _dispute(self, change: Change, key: str, row: int, names: Sequence[str]) -> None:
        assert change.after is not None
        if names and change.op is not Op.SNAPSHOT:
            theirs = self._cells.overlaid(row, change.after, names)
            # The row that write-back has inserted lacks the defaults and numbers of later writes.
            is_echo = self._is_written_to and change.op is Op.INSERT
            self._disputes.note(
                change, self._source, key, "update", names, theirs, row, is_echo=is_echo
            )

    def _written(self, change: Change, row: int | None, *, is_whole: bool) -> list[str] | None:
        """The columns that changed within the source. None for a change with a fault."""
        after = change.after
        assert after is not None
        bound = self._pool.plan.bindings[change.group.rows["after"].schema]
        unavailable = self._pool.unavailable.get(after, ())
        sent = [n for n in bound if n not in self._key_names and n not in unavailable]
        if unavailable and row is None:
            change.fault = "It leaves values as before, but the table has no earlier row."
        elif is_whole or change.op in (Op.INSERT, Op.SNAPSHOT):
            return sent
        elif change.before is not None:
            return self._changed(change.before, after, sent)
        elif all(self._owns(name, after if row is None else row) for name in sent):
            return sent
        else:
            change.fault = NO_BEFORE_IMAGE
        return None

    def _changed(self, before: int, after: int, sent: Sequence[str]) -> list[str]:
        """An old value that cannot be read comes as null, and must not be taken for one."""
        differing = self._cells.differing(after, before, sent)
        return [n for n in sent if n in differing or n in self._pool.nulled.get(before, ())]

    def _known_key(self, change: Change) -> str | None:
        """Where the row was before this change."""
        earlier = self._keys.get(change.old_identity or change.identity)
        named = None if change.before is None else self._pool.keys[change.before].as_py()
        # An insert names the key that its row had, while its new key may still be another row's.
        is_named = change.op is Op.INSERT and not self._own_key
        return (named or earlier) if is_named else (earlier or named)

    def _owns(self, column: str, row: int) -> bool:
        return self._owners.of(column, self._cells.texts(row)) == self._source

    def _write(self, change: Change, key: str, row: int | None) -> None:
        before = self._rows.pop(key, None)
        if row is None:
            if before is not None and change.op is Op.DELETE:
                self._deleted[change.position][key] = self._last_deleted[key] = before
            self.entries.append(Entry(change.number, "delete", key, before, None))
        else:
            self._rows[key] = row
            self.entries.append(
                Entry(change.number, "insert" if before is None else "update", key, before, row)
            )
        self._disputes.now_is(key, row)
