"""A table's progress. It is stored in the Hudi commit that holds the rows, so they agree."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Annotated, Any, Final, Literal, NamedTuple, Self

from pydantic import Field

from coexist_platform.core.column_types import WrittenType
from coexist_platform.core.frozen import Frozen
from coexist_platform.core.layout import Layout
from coexist_platform.core.records import FILE_PARTITION, Record, Records, TopicExtent

CHECKPOINT_FORMAT: Final = 2
_FILES_REMEMBERED = 100


class Column(Frozen):
    name: str
    type: WrittenType
    source_name: str
    source_type: str = ""
    widened_from: WrittenType | None = None
    """The decimal that was declared for it, if a value has needed a wider one."""


class HighWaterMark(NamedTuple):
    """The furthest a partition has come in the source's log."""

    position: str
    time_ms: int
    since_sequence: int
    """The journal's changes at this position, or of this transaction, all come after this one."""
    redelivering: bool = False
    after_delete: bool = False
    """A tombstone that comes next only repeats that delete."""
    resent: int = 0
    """How many of those changes the redelivery has passed."""
    transaction: str | None = None
    order: int = 0
    """The last change's number within its transaction, from Debezium's transaction metadata."""
    gtids: Mapping[str, int] = {}
    """For each MySQL server or MariaDB domain, the highest transaction number."""


MarkName = Annotated[int | str, Field(union_mode="left_to_right")]
"""A partition's number, or `PARTITION/SERVER` for a server other than the stream's first."""


class Moment(NamedTuple):
    """When a snapshot or a truncate took place in the source."""

    position: str | None
    time_ms: int
    since_sequence: int = 0


class FullSnapshot(Frozen):
    """A snapshot that is not incremental."""

    start: Moment
    has_ended: bool = False
    is_repeated: bool = False
    """It came unasked to a table that had rows, and those that it lacks have yet to be counted."""
    rows_left_out: int = 0


class Era(NamedTuple):
    """Changes whose journaled keys were made in a way that a rebuild has since replaced."""

    through_sequence: int
    key: tuple[str, ...]


class ClockReset(NamedTuple):
    """The clock was found behind the table's instants, so its timeline was started anew."""

    through_sequence: int
    from_ms: int
    to_ms: int


class Window(Frozen):
    """A running count that outlives a batch, so that a limit does not depend on batch size."""

    start: int = 0
    count: int = 0
    accepted: bool = False


class PhysicalTable(Frozen):
    """A source table whose changes are in the topic. A router can put several there."""

    route: tuple[str, str] | None = None
    """The column that the router adds to the key, and its value for this table."""
    truncate: Moment | None = None
    dropped: tuple[str, ...] = ()
    """The register columns that its newest change lacks."""


class Stream(Frozen):
    """How far one source has been read."""

    topic: str = ""
    topic_id: str = ""
    offsets: dict[int, int] = Field(default_factory=dict)
    """Partition: the next offset to read."""
    earlier_topics: dict[str, dict[int, int]] = Field(default_factory=dict)
    """The offsets in each topic that it was reading before this one."""
    files: dict[str, int] = Field(default_factory=dict)
    """An event file's digest: the next line to read."""
    inputs_written_ms: dict[int, int] = Field(default_factory=dict)
    """A join's offsets are its inputs' sequences. These tell whether one was restored since."""
    blanked_by: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """For a join's columns, the `link` of each rule by which an erasure finds their values."""
    excluded_in_inputs: tuple[str, ...] = ()
    """A join's columns whose past has been cleared, as that of an input's column was."""
    marks: dict[MarkName, HighWaterMark] = Field(default_factory=dict)
    server: str = ""
    """The first that was seen. Any other's positions start with its name."""
    physical_tables: dict[str, PhysicalTable] = Field(default_factory=dict)
    unordered_through: int = 0
    """Up to this change, positions may not follow the order of the source's commits."""
    records_read: int = 0
    is_whole: bool = True
    """False from when the table may differ from its source, until the next resnapshot."""
    awaits_snapshot: bool = False
    """A resnapshot has skipped records, and has not yet made up for them."""
    backfill: Literal["due", "asked", "done"] | None = None
    """Whether the source has to send rows that no change has told of."""
    snapshot: Moment | None = None
    full_snapshot: FullSnapshot | None = None
    first_snapshot_ms: int | None = None
    is_mid_snapshot: bool = False
    truncate: Moment | None = None
    """The last one that emptied the whole table."""
    displaced: dict[str, tuple[int, ...]] = Field(default_factory=dict)
    """For an open transaction, the changes that gave a row's key to another before it had moved."""
    displaced_deleted: tuple[str, int] | None = None
    """The position at which such a row was last deleted, and the change that displaced it."""
    deletes: Window = Window()
    bad_records: Window = Window()
    columns: tuple[str, ...] = ()
    """The register columns that it sends."""
    source_key: tuple[str, ...] = ()
    """Those that it knows a row by, where they are not the table's key."""
    unlogged: tuple[str, ...] = ()
    """Those that it has left out of a change, in which they stayed as they were."""
    nullable_defaults: tuple[str, ...] = ()
    """Those that allow null and have a default."""
    retyped: dict[str, Moment] = Field(default_factory=dict)
    """Those that were dropped, and when each came back with another type."""
    excluded: tuple[str, ...] = ()
    """The source's columns of which no value is stored."""

    @property
    def rows_left_out(self) -> int:
        """Stored rows that a repeated snapshot lacks. The source may have deleted them unheard."""
        return self.full_snapshot.rows_left_out if self.full_snapshot else 0

    @property
    def has_rows_to_count(self) -> bool:
        return bool((last := self.full_snapshot) and last.is_repeated and last.has_ended)

    def with_rows_left_out(self, rows: int) -> Self:
        last = self.full_snapshot
        return self.but(full_snapshot=last and last.but(is_repeated=False, rows_left_out=rows))

    def lacks_exclusions(self, exclude: Iterable[str]) -> bool:
        """Whether it may have stored a column that is now excluded."""
        return bool(self.records_read and set(exclude) - set(self.excluded))

    def readmitted(self, exclude: Iterable[str]) -> set[str]:
        """The columns that are no longer excluded, and so have values that were never stored."""
        return set(self.excluded) - set(exclude)

    def in_topic(self, topic: str) -> Self:
        """With that topic's own offsets."""
        if self.topic in ("", topic):
            return self.but(topic=topic)
        earlier = self.earlier_topics | {self.topic: self.offsets}
        moved = self.moved_to(TopicExtent(topic, "", {}, {}), earlier.pop(topic, {}))
        return moved.but(earlier_topics=earlier)

    def after(self, records: Iterable[Record]) -> Self:
        columns, offsets, files = Records.of(records).columns, dict(self.offsets), dict(self.files)
        places = zip(columns["partition"], columns["topic_id"], strict=True)
        for (partition, topic_id), last in dict(
            zip(places, columns["offset"], strict=True)
        ).items():
            if partition == FILE_PARTITION:
                files[topic_id] = last + 1
            else:
                offsets[partition] = last + 1
        recent_files = dict(list(files.items())[-_FILES_REMEMBERED:])
        read = self.records_read + len(columns["offset"])
        return self.but(offsets=offsets, files=recent_files, records_read=read)

    def moved_to(self, extent: TopicExtent, offsets: Mapping[int, int]) -> Self:
        """The stream after a jump, which leaves its place in the source's log unknown."""
        place = {"topic": extent.topic, "topic_id": extent.topic_id, "offsets": dict(offsets)}
        return self.without_truncates().but(**place, marks={}, is_whole=False)

    def without_truncates(self) -> Self:
        """For when their positions are those of another log."""
        tables = {name: table.but(truncate=None) for name, table in self.physical_tables.items()}
        return self.but(truncate=None, physical_tables=tables)

    def physical_table(self, name: str) -> PhysicalTable:
        return self.physical_tables.get(name, PhysicalTable())

    def with_physical_table(self, name: str, **changes: Any) -> Self:
        table = self.physical_table(name).but(**changes)
        return self.but(physical_tables=self.physical_tables | {name: table})

    def at_end_of(self, extent: TopicExtent | None) -> Self:
        if extent is None:
            extent = TopicExtent("", "", {}, {})
        return self.moved_to(extent, extent.ends)

    def follows(self, extent: TopicExtent) -> bool:
        """Whether these offsets belong to that topic, and not to an earlier one of its name."""
        return (
            self.topic in ("", extent.topic)
            and (self.topic_id == extent.topic_id or not self.topic_id or not extent.topic_id)
            and all(offset <= extent.ends.get(p, 0) for p, offset in self.offsets.items())
        )

    def has_passed(self, earlier: TopicExtent) -> bool:
        """Whether it has reached offsets that were noted earlier. The topic may have grown."""
        grown = {p: max(end, self.offsets.get(p, 0)) for p, end in earlier.ends.items()}
        return self.has_reached(replace(earlier, ends=dict(self.offsets) | grown))

    def has_reached(self, extent: TopicExtent) -> bool:
        return self.follows(extent) and all(
            self.offsets.get(partition, 0) >= end for partition, end in extent.ends.items()
        )


class Conflicts(Frozen):
    version: int = 0
    """Names the file that has them."""
    open: int = 0
    numbered: int = 0


class Checkpoint(Frozen):
    format: Literal[2] = CHECKPOINT_FORMAT
    layout: Layout
    columns: tuple[Column, ...] = ()
    sequence: int = 0
    """The last change's number. It orders rows in Hudi, and says which journal files count."""
    rows: int = 0
    source_time_ms: int | None = None
    """When the source committed the newest change."""
    caught_up: dict[str, int | None] = Field(default_factory=dict)
    """For each source, when in milliseconds its last batch was applied, if that left no backlog."""
    streams: dict[str, Stream] = Field(default_factory=dict)
    eras: tuple[Era, ...] = ()
    clock_resets: tuple[ClockReset, ...] = ()
    erased_through: int = 0
    """The last erasure applied. It tells when the table or the ledger has been restored."""
    first_delete_ms: int | None = None
    """Of those since Hudi's metadata table, which keeps deleted keys, was last made anew."""
    owners: dict[str, str] = Field(default_factory=dict)
    """For each process. Empty while the table has one source."""
    usual_owner: str = ""
    """That of the table's own process."""
    handed_over_through: int = 0
    conflicts: Conflicts = Conflicts()

    def rebuilt_as(self, **changes: Any) -> Self:
        rebuilt = self.but(**changes)
        if not self.sequence or rebuilt.key_columns == self.key_columns:
            return rebuilt
        ended = Era(self.sequence, tuple(column.name for column in self.key_columns))
        return rebuilt.but(eras=(*self.eras, ended))

    def stream(self, source: str) -> Stream:
        return self.streams.get(source, Stream())

    def with_stream(self, source: str, stream: Stream) -> Self:
        return self.but(streams={**self.streams, source: stream})

    def with_sources_renamed(self, topics: Mapping[str, str]) -> Self:
        """`topics` maps sources to topics. A renamed source keeps its offsets."""
        unread = {topic: name for name, topic in topics.items() if name not in self.streams}
        dropped = (name for name in self.streams if name not in topics)
        new = {old: name for old in dropped if (name := unread.pop(self.streams[old].topic, None))}
        if not new:
            return self
        return self.but(
            streams={new.get(name, name): stream for name, stream in self.streams.items()},
            owners={process: new.get(name, name) for process, name in self.owners.items()},
            usual_owner=new.get(self.usual_owner, self.usual_owner),
        )

    def distrusting_before_images(self) -> Self:
        """For when the table may no longer hold what an event's before image says."""
        streams = {name: stream.but(is_whole=False) for name, stream in self.streams.items()}
        return self.but(streams=streams)

    def column(self, name: str) -> Column | None:
        """A column by its name in the register, or else in the source."""
        named = [column for column in self.columns if column.name == name]
        named += [column for column in self.columns if column.source_name == name]
        return named[0] if named else None

    @property
    def has_rows_left_out(self) -> bool:
        return any(stream.rows_left_out for stream in self.streams.values())

    @property
    def key_columns(self) -> list[Column]:
        return [column for name in self.layout.key if (column := self.column(name))]
