"""Keeps the timeline's archive bounded. Hudi itself never removes anything from it."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from coexist_platform.io.leases import Lease
from coexist_platform.io.locations import Location, open_parquet
from coexist_platform.table.hudi.file_groups import data_files
from coexist_platform.table.hudi.inventory import inventory
from coexist_platform.table.hudi.timeline import ArchiveFile, active_instants, archive_files


def trim_archive(table: Location, before: str, size: int, lease: Lease) -> None:
    """Drops instants that precede `before`, oldest first, until the archive has about that size.

    Those of stored files stay, since Hudi takes a log whose instant it cannot find for unfinished.
    """
    files = archive_files(table)[::-1]
    surplus = sum(file.path.stat().st_size for file in files) - size
    if surplus <= 0:
        return
    needed = {file.instant for file in data_files(table)}
    needed |= {file.instant for file in inventory(table, active_instants(table)).values()}
    for file in files:
        if surplus > 0 and file.last < before:
            surplus -= _trim(file, needed, lease)


def _trim(file: ArchiveFile, needed: Collection[str], lease: Lease) -> int:
    """Returns the bytes saved. The file keeps its name and a row, so Hudi's manifest stays true."""
    is_kept = pc.field("instantTime").isin([file.last, *needed])
    is_kept |= pc.field("action") == "replacecommit"
    parquet, size = open_parquet(file.path), file.path.stat().st_size
    names = parquet.read(["instantTime", "action"])
    if len(names.filter(is_kept)) == len(names):
        return 0
    kept = pa.concat_tables(pa.table(batch).filter(is_kept) for batch in parquet.iter_batches(1024))
    pq.write_table(kept, encoded := pa.BufferOutputStream(), compression="gzip")
    lease.write(file.path, content := encoded.getvalue().to_pybytes())
    return size - len(content)
