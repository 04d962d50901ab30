"""Which of its source's commits a table had received at some point."""

from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.errors import HistoryUnavailable
from coexist_platform.core.point import Cut, Point, SourceCommit, When
from coexist_platform.read.in_transit import unfinished
from coexist_platform.read.points import point_at, point_of
from coexist_platform.read.undo import is_from
from coexist_platform.sources.debezium.events import Event
from coexist_platform.table.stored import StoredTable

_IS_STREAMED = ~pc.field("snapshot") & pc.field("position").is_valid()


class Arrivals:
    def __init__(self, stored: StoredTable, as_of: When | None, most: int | None = None) -> None:
        """With `most`, it looks no further back than that many changes."""
        earlier = None if as_of is None else point_at(stored, as_of)
        if (commit := stored.table.last_commit()) is None:
            raise unfinished(stored.name)
        self.stored, self.point = stored, earlier or point_of(commit)
        self.stream = commit.checkpoint.stream(stored.spec.source_name)
        self.unread: dict[int, Event | None] = {}
        """Each partition's first change in Kafka that it has not ingested, if Kafka was asked."""
        snapshot = self.stream.snapshot
        # Positions from before the last snapshot may be of a database that has been restored since.
        is_later = not snapshot or snapshot.since_sequence >= self.point.sequence
        self._start = 0 if is_later or not snapshot else snapshot.since_sequence
        if most is not None:
            self._start = max(self._start, self.point.sequence - most)
        entries = stored.journal.entries(commit.checkpoint, after=self._start)
        self._entries = entries.filter(pc.field("sequence") <= self.point.sequence)
        self._later = entries.filter(pc.field("sequence") > self.point.sequence)
        ends = [
            *self._entries["snapshot"][-1:].to_pylist(),
            *self._later["snapshot"][:1].to_pylist(),
        ]
        if all(ends) and (len(self._later) or self.stream.is_mid_snapshot):
            raise unfinished(stored.name)

    @property
    def servers(self) -> set[str]:
        tables = self.stream.physical_tables
        return {name.partition("/")[0] for name in tables if "/" in name}

    @property
    def has_ordered_positions(self) -> bool:
        return self.stream.unordered_through <= max(
            self._start, self.stored.journal.horizon().sequence
        )

    @cached_property
    def streamed(self) -> pa.Table:
        """The journal's entries up to the point that are the source's changes."""
        return self._entries.filter(_IS_STREAMED)

    @cached_property
    def later(self) -> pa.Table:
        return self._later.filter(_IS_STREAMED)

    @cached_property
    def last_transactions(self) -> set[str]:
        """Of each partition."""
        lasts = self.streamed.group_by("partition", use_threads=False).aggregate(
            [("transaction", "last")]
        )
        return set(lasts["transaction_last"].drop_null().to_pylist())

    @property
    def snapshot(self) -> tuple[str | None, int] | None:
        """The position and time of the last one that it had."""
        taken = self._entries.filter(pc.field("snapshot"))[-1:].to_pylist()
        return (taken[0]["position"], taken[0]["source_time_ms"] or 0) if taken else None

    def without(self, commit: SourceCommit) -> Point:
        """The point, leaving out that commit and all at later positions."""
        source = self.stored.spec.source_name
        if self.stored.journal.horizon().may_hide(source, commit.time_ms):
            cause = "The last source commit that all the tables have reached is past its retention."
            raise HistoryUnavailable(self.stored.place, cause, "Let the others catch up.")
        left_out = self._entries.filter(is_from(commit))
        if pc.any(left_out["snapshot"]).as_py():
            raise unfinished(self.stored.name)
        after = left_out["sequence"][0].as_py() - 1 if len(left_out) else self.point.sequence
        return self.point.but(cut=Cut(commit=commit, after_sequence=after))

    def without_entries(self, sequences: pa.ChunkedArray, name: str, time_ms: int) -> Point | None:
        """The point, leaving out just these. None if positions cannot single them out."""
        first = pc.min(sequences).as_py() or self.point.sequence + 1
        rest = self._entries.filter(pc.field("sequence") >= first)
        position = pc.min(rest.filter(pc.is_in(rest["sequence"], sequences))["position"]).as_py()
        commit = SourceCommit(position=position or "~", transaction=name, time_ms=time_ms)
        if self.stored.journal.horizon().may_hide(self.stored.spec.source_name, time_ms):
            return None
        if pc.any(rest["snapshot"]).as_py():
            raise unfinished(self.stored.name)
        is_exact = rest.filter(is_from(commit))["sequence"].equals(sequences)
        return (
            self.point.but(cut=Cut(commit=commit, after_sequence=first - 1)) if is_exact else None
        )
