"""An event file's records, sorted by topic, partition and offset without being held in memory."""

import heapq
import marshal
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import fields
from operator import attrgetter
from pathlib import Path

from coexist_platform.core.errors import Outage
from coexist_platform.core.records import Record, Records
from coexist_platform.io.locations import remove_tree
from coexist_platform.io.spills import new_spill
from coexist_platform.sources.debezium.event_files import FileRecord, read_event_file

_SETUP = """
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    CREATE TABLE records (topic TEXT, partition INTEGER, offset INTEGER, record BLOB);
    CREATE UNIQUE INDEX places ON records (topic, partition, offset);
"""
_FROM = "FROM records WHERE topic = ? AND partition = ? AND offset >= ?"
_FIELDS = attrgetter(*(field.name for field in fields(Record)))


class Spool:
    """Of two records at one offset, the first is kept."""

    def __init__(self, records: Iterable[FileRecord], path: Path | str = ":memory:") -> None:
        self.database = sqlite3.connect(path, check_same_thread=False)
        self.database.executescript(_SETUP)
        rows = ((t or "", r.partition, r.offset, marshal.dumps(_FIELDS(r))) for t, r in records)
        with self.database:
            self.database.executemany("INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?)", rows)
        query = "SELECT DISTINCT topic, partition FROM records"
        self._partitions: list[tuple[str, int]] = self.database.execute(query).fetchall()
        self.topics = {topic or None for topic, _ in self._partitions}

    def partitions(self, topics: Collection[str | None]) -> dict[int, "SpooledPartition"]:
        found: dict[int, list[str]] = {}
        for topic, number in self._partitions:
            if (topic or None) in topics:
                found.setdefault(number, []).append(topic)
        return {
            number: SpooledPartition(self.database, its, number) for number, its in found.items()
        }


class SpooledPartition:
    def __init__(self, database: sqlite3.Connection, topics: list[str], number: int) -> None:
        self._database = database
        self._places = [(topic, number) for topic in topics]
        first = self.read(0, 1)[0]
        self.topic, self.topic_id = first.topic, first.topic_id
        self._counted = 0, self._count(0, 2**63 - 1)
        """An offset, and how many records lie at or after it."""

    def read(self, offset: int, max_bytes: int) -> Records:
        query = f"SELECT offset, record {_FROM} ORDER BY offset"
        cursors = [self._database.execute(query, (*place, offset)) for place in self._places]
        records, room = [], max_bytes
        for _, data in heapq.merge(*cursors):
            records.append(record := Record(*marshal.loads(data)))
            if (room := room - record.size) <= 0:
                break
        return Records.of(records)

    def count_from(self, offset: int) -> int:
        known, count = self._counted
        count += self._count(offset, known) - self._count(known, offset)
        self._counted = offset, count
        return count

    def _count(self, start: int, end: int) -> int:
        query = f"SELECT count(*) {_FROM} AND offset < ?"
        return sum(
            self._database.execute(query, (*p, start, end)).fetchone()[0] for p in self._places
        )


@contextmanager
def spooled(events: Path, spills: Path) -> Iterator[Spool]:
    """The copy is a spill, so an erasure searches it, and clears it after a kill."""
    (folder := new_spill(spills)).mkdir(parents=True)
    try:
        with closing((spool := Spool(read_event_file(events), folder / "events.sqlite")).database):
            yield spool
    except sqlite3.OperationalError as error:
        remedy = f"It needs as much free space as {events.name} takes."
        raise Outage(str(folder), f"The events cannot be sorted here: {error}.", remedy) from None
    finally:
        remove_tree(folder)
