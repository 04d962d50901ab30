"""One table on storage, read with hudi-rs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pyarrow as pa

from coexist_platform.hudi.commits import Commit, commit_at, last_commit
from coexist_platform.hudi.options import DELETED
from coexist_platform.hudi.swap import Swap, swap_for
from coexist_platform.hudi.timeline import Instant, active_instants, all_instants
from coexist_platform.model.arrow import stored_schema
from coexist_platform.model.checkpoint import Column
from coexist_platform.model.errors import CoexistError
from coexist_platform.model.names import KEY, PARTITION, SEQUENCE
from coexist_platform.model.point import AskedTime, instant_moment, instant_time
from coexist_platform.storage.locations import (
    Location,
    for_rust,
)

RECORD_KEY = "_hoodie_record_key"
FOOTER_KEYS = (b"hoodie_min_record_key", b"hoodie_max_record_key")
_HUDIS_OWN = ("commit_time", "commit_seqno", "record_key", "partition_path", "file_name")
BOOKKEEPING = pa.schema(
    [
        *((f"_hoodie_{name}", pa.string()) for name in _HUDIS_OWN),
        *(
            (KEY, pa.string()),
            (SEQUENCE, pa.int64()),
            (DELETED, pa.bool_()),
            (PARTITION, pa.string()),
        ),
    ]
)
"""What a base file can hold beside the table's columns."""


@dataclass(frozen=True)
class HudiTable:
    storage: Location
    name: str

    @property
    def path(self) -> Location:
        return self.storage / "register" / self.name

    @property
    def work_folder(self) -> Location:
        """Holds whatever a write in progress needs."""
        return self.storage / "work" / self.name

    @property
    def swap(self) -> Swap:
        return swap_for(self.path, self.work_folder)

    def last_commit(self) -> Commit | None:
        return last_commit(self.swap.live_path)

    def commit_at(self, asked: AskedTime) -> Commit | None:
        return commit_at(self.swap.live_path, asked)

    def first_commit_since(self, moment: datetime) -> Commit | None:
        since = all_instants(self.swap.live_path, instant_time(moment), metadata=False)
        for time in sorted(i.time for i in since if i.is_write and i.completed):
            commit = self.commit_at(AskedTime(instant_moment(time), is_instant=True))
            if commit and commit.instant == time:
                return commit
        return None

    def pending(self, *actions: str) -> list[Instant]:
        return [i for i in active_instants(self.path) if i.action in actions and not i.completed]

    def has_replaced_groups(self) -> bool:
        return any(i.action == "replacecommit" and i.completed for i in active_instants(self.path))

    def scan(self, columns: Sequence[Column]) -> Iterator[pa.Table]:
        """The rows as they are at this call, in pieces, each with its key and sequence."""
        from hudi import HudiReadOptions
        from hudi import HudiTable as NativeTable

        schema = pa.schema([(KEY, pa.string()), (SEQUENCE, pa.int64()), *stored_schema(columns)])
        options = HudiReadOptions(projection=schema.names).with_batch_size(32_768)
        path, access = self.swap.live_path, for_rust(self.path)
        with self._native_errors():
            return self._pieces(NativeTable(str(path), access).read_stream(options), schema)

    def _pieces(self, batches: Any, schema: pa.Schema) -> Iterator[pa.Table]:
        with self._native_errors():
            for batch in batches:
                if batch.num_rows:
                    yield pa.Table.from_batches([batch]).select(schema.names).cast(schema)

    @contextmanager
    def _native_errors(self) -> Iterator[None]:
        try:
            yield
        except (GeneratorExit, KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in Rust is not an Exception.
            raise CoexistError(
                str(self.path),
                f"hudi-rs cannot read the table ({type(error).__name__}).",
                "Try again; if it goes on, check that no file has been changed or removed.",
            ) from None
