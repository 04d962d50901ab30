"""One table on storage, read with hudi-rs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from coexist_platform.hudi.commits import Commit, last_commit
from coexist_platform.hudi.timeline import Instant, active_instants
from coexist_platform.model.arrow import stored_schema
from coexist_platform.model.checkpoint import Column
from coexist_platform.model.errors import CoexistError
from coexist_platform.model.names import KEY, SEQUENCE


@dataclass(frozen=True)
class HudiTable:
    storage: Path
    name: str

    @property
    def path(self) -> Path:
        return self.storage / "register" / self.name

    @property
    def work_folder(self) -> Path:
        """Holds the lock, and whatever a write in progress needs."""
        return self.storage / "work" / self.name

    @property
    def rebuilt_path(self) -> Path:
        """A finished rebuild waits here for the instant it takes to swap it in."""
        return self.work_folder / "rebuilt"

    def last_commit(self) -> Commit | None:
        return last_commit(self._live_path())

    def pending(self, *actions: str) -> list[Instant]:
        return [i for i in active_instants(self.path) if i.action in actions and not i.completed]

    def has_replaced_groups(self) -> bool:
        return any(i.action == "replacecommit" and i.completed for i in active_instants(self.path))

    def scan(self, columns: Sequence[Column]) -> Iterator[pa.Table]:
        """The rows as they are now, in pieces, each with its key and sequence."""
        from hudi import HudiReadOptions
        from hudi import HudiTable as NativeTable

        schema = pa.schema([(KEY, pa.string()), (SEQUENCE, pa.int64()), *stored_schema(columns)])
        options = HudiReadOptions(projection=schema.names).with_batch_size(32_768)
        try:
            for batch in NativeTable(str(self._live_path())).read_stream(options):
                if batch.num_rows:
                    yield pa.Table.from_batches([batch]).select(schema.names).cast(schema)
        except (GeneratorExit, KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in Rust is not an Exception.
            raise CoexistError(
                str(self.path),
                f"hudi-rs cannot read the table ({type(error).__name__}).",
                "Try again; if it goes on, check that no file has been changed or removed.",
            ) from None

    def _live_path(self) -> Path:
        is_swapping = not self.path.exists() and self.rebuilt_path.exists()
        return self.rebuilt_path if is_swapping else self.path
