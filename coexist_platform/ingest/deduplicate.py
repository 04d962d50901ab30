"""Step 2. Drops changes that a restarted connector sends again, and those a truncate overtook.

Each partition has a high-water mark in each server's log. A change past it is not a duplicate.
For any other, the journal decides. A record without a Kafka key, such as a truncate, can be lost in
a crash and then resent to another partition, so it may be new although it lies behind the mark.
"""

from coexist_platform.core.checkpoint import Checkpoint, HighWaterMark, Stream
from coexist_platform.core.errors import StopReason, TableStopped, accept_command
from coexist_platform.core.records import FILE_PARTITION
from coexist_platform.ingest.batch import (
    Change,
    EndBatch,
    EndBeforeTruncate,
    Override,
    each,
    with_edits,
)
from coexist_platform.ingest.doubts import NO_MARK, in_doubt, mark_name
from coexist_platform.ingest.gtids import gtid_of, in_same_file
from coexist_platform.ingest.history import History, Journaled, Shared
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ingest.routing import server_of
from coexist_platform.ingest.ties import Ties
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import ChangeBatch, Op
from coexist_platform.sources.debezium.origin import opens_a_slot
from coexist_platform.table.journal.files import Journal


def precedes_truncate(change: Change, stream: Stream) -> bool:
    """Whether the source made this change no later than a truncate of its table."""
    own = stream.physical_tables.get(change.group.info.physical_table)
    return any(
        change.position <= moment.position and (change.time_ms or 0) <= moment.time_ms
        for moment in (stream.truncate, own and own.truncate)
        if moment and moment.position and change.position
        if server_of(moment.position) == change.server
    )


class Deduplicator:
    def __init__(
        self, spec: TableSpec, checkpoint: Checkpoint, journal: Journal, override: Override
    ) -> None:
        self._stream = checkpoint.stream(spec.source_name)
        self._marks = dict(self._stream.marks)
        self._spec = spec
        self._checkpoint = checkpoint
        self._journal = journal
        self._history = History(journal, checkpoint, spec)
        self._override = override

    def __call__(self, changes: ChangeBatch, pool: RowPool) -> tuple[ChangeBatch, Stream]:
        """The changes to apply, and the stream with its marks moved past them."""
        partitions = {*self._stream.offsets, *changes["partition"].unique().to_pylist()}
        self._has_partitions = len(partitions - {FILE_PARTITION}) > 1
        is_kept = ~changes.whose_group(lambda group: group.is_tombstone)
        doubtful = each(changes, in_doubt(changes, self._stream, self._history))
        self._ties = Ties(self._spec, self._checkpoint, self._journal, changes, doubtful, pool)
        for change in doubtful:
            is_kept[change.number] = self._is_new(change)
        kept = with_edits(changes, doubtful, "fault").where(is_kept)
        if self._may_repeat_rows(kept):
            self._stream = self._stream.but(backfill="due")
        return kept, self._stream.but(marks=self._marks)

    def _may_repeat_rows(self, kept: ChangeBatch) -> bool:
        """With no key, a row that was resent cannot be told from an equal one of a bulk load."""
        is_open = self._spec.append_only and self._has_partitions and self._stream.backfill != "due"
        return is_open and self._history.has_twins_apart(kept)

    def _is_new(self, change: Change) -> bool:
        mark = self._marks.get(mark_name(change.record.partition, change.server))
        if change.fault:
            is_placed = change.op is not Op.SNAPSHOT and not change.is_unordered
            return not (mark and is_placed and _is_behind(change, mark) and _is_known(change, mark))
        if change.group.is_tombstone:
            return self._is_new_tombstone(change.record.partition)
        if change.op is Op.NOTHING:
            return False
        if change.op is Op.SNAPSHOT:
            is_repeat = mark is not None and self._is_snapshot_copy(change, mark)
        else:
            is_repeat = change.position is not None and not self._advance(change, mark or NO_MARK)
        if is_repeat or precedes_truncate(change, self._stream):
            return False
        if change.op is Op.TRUNCATE:
            if self._spec.on_truncate == "ignore":
                return False
            if self._spec.has_several_sources:
                change.fault = (
                    "A truncate cannot be applied to rows that other sources write too. Run "
                    f"`coexist resnapshot {self._spec.name} --source {self._spec.source_name}`."
                )
                return True
            raise EndBeforeTruncate(change.index)
        self._history.add(change)
        return True

    def _is_new_tombstone(self, partition: int) -> bool:
        names = [name for name in self._marks if str(name).partition("/")[0] == str(partition)]
        for name in (name for name in names if self._marks[name].after_delete):
            self._marks[name] = self._marks[name]._replace(after_delete=False)
            return False
        # A lone tombstone has no position. If it is a repeat, it removes a row that later changes
        # put back, so with the mark gone those are applied again as well.
        for name in names:
            del self._marks[name]
        return True

    def _is_snapshot_copy(self, change: Change, mark: HighWaterMark) -> bool:
        """A snapshot repairs rows, so only a copy of one that was applied before is dropped."""
        if change.incremental or change.identity is None or not _is_behind(change, mark):
            return False
        earlier = self._history.of_key(change)
        is_known = any(e.snapshot and e.position == change.position for e in earlier)
        return is_known or self._history.may_have_forgotten(change)

    def _advance(self, change: Change, mark: HighWaterMark) -> bool:
        """Moves the mark, and says whether the change is new."""
        is_repeat, resent = self._judge(change, mark)
        moved = mark if is_repeat else self._past(change, mark)
        self._marks[mark_name(change.record.partition, change.server)] = moved._replace(
            time_ms=max(change.time_ms or 0, moved.time_ms),
            after_delete=change.op is Op.DELETE,
            redelivering=resent is not None,
            resent=resent or 0,
        )
        return not is_repeat

    def _judge(self, change: Change, mark: HighWaterMark) -> tuple[bool, int | None]:
        """Whether it is a repeat, and how far into the mark's own changes a redelivery has come."""
        position, has_gtid = change.position or "", bool(mark.gtids and gtid_of(change))
        if not _is_known(change, mark):
            return False, None
        is_open = change.transaction is not None and change.transaction == mark.transaction
        is_tie = position == mark.position and not change.is_unordered
        shared: Shared = (
            "transaction" if is_open and (has_gtid or change.is_unordered) else "position"
        )
        if is_tie or shared == "transaction":
            return self._ties.judge(change, mark, self._history.run(change, mark, shared))
        is_repeat = (has_gtid and self._repeats_in_another_log(change, mark)) or (
            position <= mark.position and self._is_stale(change, mark)
        )
        return is_repeat, 0 if is_repeat else None

    def _past(self, change: Change, mark: HighWaterMark) -> HighWaterMark:
        """The mark after a new change."""
        position, gtid = change.position or "", gtid_of(change)
        is_open = change.transaction is not None and change.transaction == mark.transaction
        if change.is_unordered:
            position = max(position, mark.position)
            self._note_disorder()
        elif gtid and mark.gtids and (is_open or not _is_known(change, mark)):
            if position < mark.position:  # The connector has gone on in another server's binlog.
                self._stream = self._stream.without_truncates()
                self._note_disorder()
        elif _is_behind(change, mark):
            return mark
        elif position < mark.position and not opens_a_slot(position, mark.position):
            self._pass_restore(change)
            mark, is_open = NO_MARK, False
        if gtid:
            mark = mark._replace(
                gtids={**mark.gtids, gtid[0]: max(gtid[1], mark.gtids.get(gtid[0], 0))}
            )
        if not is_open and (position != mark.position or change.is_unordered):
            mark = mark._replace(since_sequence=self._checkpoint.sequence)
        return mark._replace(
            position=position, transaction=change.transaction, order=change.order or 0
        )

    def _repeats_in_another_log(self, change: Change, mark: HighWaterMark) -> bool:
        if (change.time_ms or 0) > mark.time_ms:
            return False
        if change.op is Op.TRUNCATE and not self._has_partitions:
            return True
        if self._history.has_copy(change, "transaction"):
            return True
        # Another server may cut the rows into other events, which gives other fingerprints.
        earlier = self._history.of_transaction(change)
        return earlier is not None and not in_same_file(earlier.position, change.position)

    def _is_stale(self, change: Change, mark: HighWaterMark) -> bool:
        """A late change that the table never had, to a row not changed since, is still new."""
        history = self._history
        if not change.is_unordered and not _is_behind(change, mark):
            # Db2's connector gives a change the time at which it was read, so also read again.
            return history.has_copy(change) or history.has_blanked_copy(change)
        may_be_lost = self._has_partitions and "key" not in change.group.rows
        if history.has_copy(change) or (may_be_lost and history.has_blanked_copy(change)):
            return True
        is_unknowable = change.identity is None and not may_be_lost
        # Asked last, since retention can remove entries while the journal is being read.
        is_unknowable = is_unknowable or history.may_have_forgotten(change)
        if is_unknowable and not change.is_unordered:
            return True
        return change.identity is not None and any(
            _is_later(applied, change) for applied in history.of_key(change)
        )

    def _note_disorder(self) -> None:
        self._stream = self._stream.but(unordered_through=self._checkpoint.sequence + 1)

    def _pass_restore(self, change: Change) -> None:
        if not self._override.passes(StopReason.RESTORED_DATABASE):
            table = self._spec.name
            stop = TableStopped(
                StopReason.RESTORED_DATABASE,
                change.record.address,
                "The source's log position went back while its clock went on. The database was "
                "restored or failed over, and may lack changes that the table has.",
                f"Run `coexist resnapshot {table}`, or {accept_command(table)} if none was lost.",
            )
            raise EndBatch(change.index, stop)
        self._marks = {
            n: m for n, m in self._marks.items() if server_of(m.position) != change.server
        }
        self._stream = self._stream.without_truncates()
        self._note_disorder()


def _is_behind(change: Change, mark: HighWaterMark) -> bool:
    is_lower = change.position is not None and change.position < mark.position
    return is_lower and (change.time_ms or 0) <= mark.time_ms


def _is_known(change: Change, mark: HighWaterMark) -> bool:
    """False if its GTID shows that it is of a transaction that has not been seen."""
    gtid = gtid_of(change) if mark.gtids else None
    return gtid is None or gtid[1] <= mark.gtids.get(gtid[0], 0)


def _is_later(applied: Journaled, change: Change) -> bool:
    if applied.snapshot or server_of(applied.position) != change.server:
        # Oracle dates a change by when it was made, which may be long before it was committed.
        is_seen = not change.is_unordered
        return is_seen and (applied.source_time_ms or 0) >= (change.time_ms or 0)
    # Erasure takes the fingerprints from a row that it blanks.
    return (applied.position or "", not applied.fingerprint) > (change.position or "", False)
