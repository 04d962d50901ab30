"""A table held in memory, so that the ingest logic can be tested without a JVM.

The journal and the ledger are the real ones. tests/engines runs the same logic on Hudi.
"""

from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.arrow import stored_schema
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.names import KEY, PARTITION, SEQUENCE
from coexist_platform.core.point import instant_time
from coexist_platform.io.leases import leased
from coexist_platform.table.hudi.commits import Commit
from coexist_platform.table.stored import StoredTable


class MemoryTable:
    finds_keys = False

    def __init__(self):
        self.name, self.path = "in_memory", Path("/nowhere")
        self.instant = ""
        self.rows = {}
        self.stored_checkpoint = None
        self.scans = 0
        self.fail_next_commit = False

    def last_commit(self):
        if self.stored_checkpoint is None:
            return None
        checkpoint = Checkpoint.model_validate_json(self.stored_checkpoint)
        return Commit(self.instant, datetime.now(UTC), 0, checkpoint)

    def size(self, touched_by=None):
        return 0

    def group_sizes(self, touched_by=None):
        return []

    def pending(self, *actions):
        return []

    def commit_at(self, asked):
        """It keeps no timeline, like a table that has just been rebuilt."""

    def scan(self, columns):
        self.scans += 1
        schema = pa.schema([(KEY, pa.string()), (SEQUENCE, pa.int64()), *stored_schema(columns)])
        rows = pa.concat_tables(
            [schema.empty_table(), *self.rows.values()], promote_options="default"
        )
        return iter([rows.select(schema.names)] if self.rows else [])

    def find(self, keys, columns):
        return [rows.filter(pc.is_in(rows[KEY], keys)) for rows in self.scan(columns)]

    def require_intact(self):
        return {}

    def torn_commits(self):
        return []

    def announce_creation(self):
        pass

    def upsert(self, rows, deleted, checkpoint):
        if self.fail_next_commit:
            self.fail_next_commit = False
            raise OSError(28, "No space left on device")
        for place, _ in _placed(deleted):
            del self.rows[place]
        self.rows.update(_placed(rows))
        self.instant = instant_time(datetime.now(UTC))
        self.stored_checkpoint = checkpoint.model_dump_json()

    def load(self, pieces):
        for rows, checkpoint in list(pieces):
            self.upsert(rows, rows[:0], checkpoint)

    def rebuild(self, pieces, checkpoint):
        self.rows = {place: row for rows in pieces for place, row in _placed(rows)}
        self.stored_checkpoint = checkpoint.model_dump_json()

    def match_indexes(self, spec, checkpoint):
        pass


def _placed(rows):
    for number in range(len(rows)):
        row = rows.slice(number, 1)
        partition = row[PARTITION][0].as_py() if PARTITION in row.column_names else None
        yield (partition, row[KEY][0].as_py()), row


class MemoryStore(StoredTable):
    @contextmanager
    def locked(self):
        self.require_ownership()
        with leased(self.table.work_folder, "writing", lambda: None) as self.table.lease:
            yield self.table

    def needs_repair(self, checkpoint):
        return False


@dataclass(frozen=True)
class MemoryContext(Context):
    tables: dict = field(default_factory=lambda: defaultdict(MemoryTable))

    def store(self, spec):
        store = MemoryStore(self.project, spec, self.spark, self.ledger)
        on_disk, store.table = store.table, self.tables[spec.name]
        store.table.name, store.table.work_folder = spec.name, on_disk.work_folder
        store.table.erasure_marker = on_disk.erasure_marker
        return store

    def cached(self):
        return self
