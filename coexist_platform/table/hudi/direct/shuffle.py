"""Divides rows among their buckets, in bounded memory."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa

from coexist_platform.core.masks import codes, grouped, paired
from coexist_platform.core.names import KEY, PARTITION
from coexist_platform.io.durability import make_folder
from coexist_platform.table.hudi.buckets import Bucket, buckets_of, key_hashes

_IN_MEMORY = 32 * 2**20
_PIECE = 16 * 2**20


def split(rows: pa.Table, buckets: int) -> dict[Bucket, pa.Table]:
    if not len(rows):
        return {}
    labels = numbers = buckets_of(key_hashes(rows[KEY]), buckets)
    is_partitioned = PARTITION in rows.column_names
    partitions = rows[PARTITION].combine_chunks() if is_partitioned else pa.repeat("", len(rows))
    if is_partitioned:
        labels = paired(codes(partitions), numbers)
    return {
        (partitions[its[0]].as_py(), int(numbers[its[0]])): rows.take(its)
        for its in grouped(labels)
    }


class Shuffle:
    """Takes a table's rows in any order, and gives them back a bucket at a time."""

    def __init__(self, file: IO[bytes], buckets: int) -> None:
        self._file = file
        self._buckets = buckets
        self._places: defaultdict[Bucket, list[tuple[int, int]]] = defaultdict(list)

    def add(self, rows: pa.Table) -> None:
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        for bucket, its in split(rows, self._buckets).items():
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, its.schema, options=options) as stream:
                stream.write_table(its)
            self._places[bucket].append((self._file.tell(), self._file.write(sink.getvalue())))

    def buckets(self) -> Iterator[tuple[Bucket, Iterator[pa.Table]]]:
        return ((bucket, self._pieces(places)) for bucket, places in self._places.items())

    def _pieces(self, places: list[tuple[int, int]]) -> Iterator[pa.Table]:
        """Joined up, since a file's row groups are no larger than the pieces it is given."""
        held, held_size = [], 0
        for start, size in places:
            self._file.seek(start)
            held.append(pa.ipc.open_stream(self._file.read(size)).read_all())
            if (held_size := held_size + held[-1].nbytes) >= _PIECE or start == places[-1][0]:
                yield pa.concat_tables(held)
                held, held_size = [], 0


@contextmanager
def shuffling(spills: Path, buckets: int) -> Iterator[Shuffle]:
    """The spill file has no name, so not even a kill can leave rows behind in it."""
    make_folder(spills)
    with tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=str(spills)) as file:
        yield Shuffle(file, buckets)
