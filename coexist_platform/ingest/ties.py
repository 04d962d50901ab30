"""Tells a redelivery from a new change where positions cannot: within one transaction.

A row can go from A to B, back, and to B again, so having a copy does not make a change a repeat.
In doubt it is applied, which leaves the row right either way.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint, HighWaterMark
from coexist_platform.core.masks import Numbers, among
from coexist_platform.ingest.batch import Change
from coexist_platform.ingest.history import Journaled, Run
from coexist_platform.ingest.pool import RowPool
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import ChangeBatch, Op
from coexist_platform.table.journal.files import Journal


class Ties:
    """`judged` are the changes that will be asked about, in order."""

    def __init__(
        self,
        spec: TableSpec,
        checkpoint: Checkpoint,
        journal: Journal,
        changes: ChangeBatch,
        judged: Sequence[Change],
        pool: RowPool,
    ) -> None:
        self._spec, self._checkpoint, self._journal = spec, checkpoint, journal
        self._changes, self._judged, self._pool = changes, judged, pool
        self._stored_afters: dict[int, int] = {}

    def judge(self, change: Change, mark: HighWaterMark, run: Run) -> tuple[bool, int | None]:
        """Whether it is a repeat, and how many of the run have been resent, if more must follow."""
        if not (copies := run.places.get(change.fingerprint)):
            return False, None
        latest = None if self._spec.append_only else run.latest.get(change.identity)
        if mark.redelivering and (ahead := bisect_left(copies, mark.resent)) < len(copies):
            place: int | None = copies[ahead]
        elif self._is_evident(change, mark, run, latest):
            place = self._start_of_replay(change, run, copies)
        else:
            return latest is not None and latest.fingerprint == change.fingerprint, None
        return True, None if place is None or place + 1 == len(run.fingerprints) else place + 1

    def _is_evident(
        self, change: Change, mark: HighWaterMark, run: Run, latest: Journaled | None
    ) -> bool:
        """Whether the source cannot have made this change next."""
        if change.order is not None and change.order <= mark.order:
            return True
        is_behind = (change.position or "") < mark.position and not change.is_unordered
        if is_behind and (change.position, change.fingerprint) in run.copies:
            return True
        if self._spec.append_only:  # Without a key, equal rows are as likely to be two rows.
            return False
        if latest is None:  # The copy has expired, so it is older than any open transaction.
            return True
        is_gone, is_told = (
            latest.op == "delete",
            change.op is not Op.UPSERT and not change.is_rekeyed,
        )
        if is_told and latest.op != "unchanged" and is_gone != (change.op is Op.INSERT):
            return True
        # A binlog's `row` starts again in each event, and several events can share a position.
        if change.group.info.is_binlog and (
            change.op is Op.INSERT or "before" in change.group.rows
        ):
            return self._starts_elsewhere(change, mark, latest)
        return latest.step != change.step

    def _starts_elsewhere(self, change: Change, mark: HighWaterMark, latest: Journaled) -> bool:
        """Whether its before image differs from the row that the last change to its key left."""
        if "before" not in change.group.rows or self._spec.has_several_sources:
            return False
        after = self._stored_after(latest, mark) if latest.sequence else latest.after
        before = int(self._befores[change.number])
        names = self._pool.plan.bindings[change.group.rows["before"].schema]
        return after is not None and self._pool.differ(before, after, names)

    def _start_of_replay(self, change: Change, run: Run, copies: Sequence[int]) -> int | None:
        """Which copy a redelivery has started from, if that can be told."""
        if not run.has_twins:
            return copies[0]
        numbers, fingerprints = self._upcoming[change.record.partition, change.server]
        start, size = bisect_left(numbers, change.number), len(run.fingerprints)
        # Dropping the whole end of the run leaves each row as applying it would.
        fitting = (n for n in copies if size - n <= len(numbers) - start)
        whole = (
            n for n in fitting if fingerprints[start : start + size - n] == run.fingerprints[n:]
        )
        return next(whole, None)

    @cached_property
    def _upcoming(self) -> dict[tuple[int, str], tuple[list[int], list[int | None]]]:
        found: dict[tuple[int, str], tuple[list[int], list[int | None]]]
        found = defaultdict(lambda: ([], []))
        for change in (change for change in self._judged if change.fingerprint is not None):
            numbers, fingerprints = found[change.record.partition, change.server]
            numbers.append(change.number)
            fingerprints.append(change.fingerprint)
        return found

    @cached_property
    def _befores(self) -> Numbers:
        judged = (change.number for change in self._judged if not change.fault)
        return self._pool.add_images(self._changes, "before", among(len(self._changes), judged))

    def _stored_after(self, latest: Journaled, mark: HighWaterMark) -> int | None:
        if latest.sequence not in self._stored_afters and latest.op in ("insert", "update"):
            where = (pc.field("position") == latest.position) & pc.field("after").is_valid()
            grown = self._checkpoint.but(columns=self._pool.plan.columns)
            for entries in self._journal.changes(grown, where, mark.since_sequence):
                rows = self._pool.add_stored(pa.Table.from_struct_array(entries["after"]))
                self._stored_afters |= zip(
                    entries["sequence"].to_pylist(), rows.tolist(), strict=True
                )
        return self._stored_afters.get(latest.sequence)
