"""File operations that work on both local paths and S3 objects."""

import os
import shutil
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

import pyarrow.parquet as pq

from coexist_platform.core.errors import CoexistError
from coexist_platform.io.objects import ObjectPath

Location = Path | ObjectPath
Entry = os.DirEntry[str] | ObjectPath


def for_spark(path: Location) -> str:
    return str(path) if isinstance(path, Path) else f"s3a://{path.bucket.name}/{path.key}"


def for_rust(path: Location) -> dict[str, str]:
    """The options with which hudi-rs and deltalake can reach it."""
    return {} if isinstance(path, Path) else path.bucket.object_store_options()


def within(folder: Location, path: Location) -> PurePosixPath:
    return PurePosixPath(str(path)).relative_to(str(folder))


def entries(folder: Location) -> Sequence[Entry]:
    if isinstance(folder, ObjectPath):
        return list(folder.glob("*"))
    return list(os.scandir(folder)) if folder.is_dir() else []


def matching(folder: Location, pattern: str) -> list[Location]:
    """A sorted list rather than a lazy glob, so that callers can delete while iterating."""
    found: Iterable[Location] = folder.glob(pattern)
    return sorted(found, key=str)


def walk(folder: Location) -> Iterator[Location]:
    """Yields every file. Links to folders and unlistable folders are yielded as files."""
    if isinstance(folder, ObjectPath):
        yield from sorted(folder.files(), key=str)
        return
    try:
        inside = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except FileNotFoundError:
        return
    except OSError:
        yield folder
        return
    for entry in inside:
        yield from walk(Path(entry)) if entry.is_dir(follow_symlinks=False) else [Path(entry)]


def is_there(path: Location) -> bool:
    """Whether the path exists. A broken symlink counts."""
    return os.path.lexists(path) if isinstance(path, Path) else path.is_file()


def stamp_of(path: Location) -> Hashable:
    """A value that changes whenever the file is modified or replaced."""
    if isinstance(path, ObjectPath):
        return path.stat()
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


def open_parquet(path: Location) -> pq.ParquetFile:
    source = path if isinstance(path, Path) else path.open("rb")
    return pq.ParquetFile(source, pre_buffer=False, page_checksum_verification=True)


def remove_tree(folder: Location) -> None:
    """Ignores a missing folder. Raises if anything cannot be removed, as it may contain rows."""

    def refuse(_: object, path: str, failure: tuple[object, BaseException, object]) -> None:
        if not isinstance(error := failure[1], FileNotFoundError):
            cause = f"It cannot be removed ({getattr(error, 'strerror', None) or error})."
            remedy = "Check its permissions and its disk, and try again."
            raise CoexistError(str(path), cause, remedy) from None

    if isinstance(folder, Path):
        shutil.rmtree(folder, onerror=refuse)
    else:
        folder.remove_tree()
