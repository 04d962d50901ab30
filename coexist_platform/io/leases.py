"""Fences off a writer that has lost its lock without knowing it.

Confirming a lock is not enough, since a process can stall between that and its next step. So each
holder changes files through a lease, which the next holder revokes. The storage itself then
refuses the old holder's changes.
"""

import io
import json
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from coexist_platform.core.errors import Outage
from coexist_platform.io.atomic import replacing
from coexist_platform.io.durability import make_folder, sync, sync_tree
from coexist_platform.io.locations import Location, is_there, matching, remove_tree
from coexist_platform.io.objects import ObjectPath

_PART_SIZE = 2**26


class Lease(ABC):
    def __init__(self, confirm_lock: Callable[[], None]) -> None:
        self.confirm = confirm_lock

    def write(self, path: Location, content: bytes) -> None:
        with self.writing(path) as out:
            out.write(content)

    @abstractmethod
    def writing(self, path: Location) -> AbstractContextManager[BinaryIO]:
        """Writes a file atomically and durably."""

    @abstractmethod
    def remove(self, files: Iterable[Location]) -> None:
        """Removes the files, ignoring any that are already gone."""

    @abstractmethod
    def remove_tree(self, folder: Location) -> None: ...


@contextmanager
def leased(
    folder: Location, role: str, confirm_lock: Callable[[], None], trees: Iterable[Location] = ()
) -> Iterator[Lease]:
    """Yields a lease for changing the `trees`, and revokes earlier ones. Take the lock first."""
    own = folder / f"{role}.{uuid.uuid4().hex}.lease"
    lease = (
        FolderLease(own, confirm_lock) if isinstance(own, Path) else BucketLease(own, confirm_lock)
    )
    try:
        others = [path for path in matching(folder, f"{role}.*.lease") if path != own]
        # If the lock is still ours now, its next holder will find this lease.
        confirm_lock()
        for tree in trees if others else ():
            if isinstance(tree, Path):  # A killed holder may have renamed a file and not synced.
                sync_tree(tree, folders_only=True)
        for other in others:
            lease.revoke(other)
        yield lease
    finally:
        lease.end()


class FolderLease(Lease):
    """A lease as a folder. Each change is a rename through it, so fails once it is removed."""

    def __init__(self, folder: Path, confirm_lock: Callable[[], None]) -> None:
        super().__init__(confirm_lock)
        self._folder = folder
        make_folder(folder.parent)
        folder.mkdir()

    @contextmanager
    def writing(self, path: Location) -> Iterator[BinaryIO]:
        with self._held(), replacing(path, self._folder / path.name) as out:
            yield out

    def link(self, file: Location, path: Location) -> None:
        """Gives a durable file a second name, atomically and durably."""
        assert isinstance(file, Path)
        assert isinstance(path, Path)
        with self._held():
            (draft := self._folder / path.name).hardlink_to(file)
            draft.replace(path)
        sync([path.parent])

    def remove(self, files: Iterable[Location]) -> None:
        taken = {file: self.take(file) for file in files}
        for path in filter(None, taken.values()):
            path.unlink(missing_ok=True)
        sync(Path(str(file)).parent for file, path in taken.items() if path)

    def remove_tree(self, folder: Location) -> None:
        if taken := self.take(folder):
            sync([Path(str(folder)).parent])
            remove_tree(taken)

    def take(self, path: Location) -> Path | None:
        """Moves the path into the lease folder, to be removed with it. None if absent."""
        assert isinstance(path, Path)
        if not is_there(path):
            return None
        with suppress(FileNotFoundError), self._held():
            return path.rename(self._folder / f"{uuid.uuid4().hex[:8]}-{path.name}")
        return None

    def revoke(self, other: Location) -> None:
        self.remove_tree(other)

    def end(self) -> None:
        remove_tree(self._folder)

    @contextmanager
    def _held(self) -> Iterator[None]:
        self.confirm()
        try:
            yield
        except FileNotFoundError:
            if self._folder.is_dir():
                raise
            raise _revoked(self._folder) from None


class BucketLease(Lease):
    """A lease on S3. Writes are multipart uploads, which the next lock holder can abort.

    Deletes are conditional on the ETag read before the lock was last confirmed.
    """

    def __init__(self, record: ObjectPath, confirm_lock: Callable[[], None]) -> None:
        super().__init__(confirm_lock)
        self._record = record

    @contextmanager
    def writing(self, path: Location) -> Iterator[BinaryIO]:
        assert isinstance(path, ObjectPath)
        with tempfile.TemporaryFile() as content:
            yield content
            content.seek(0)
            try:
                self._upload(path, content)
            except FileNotFoundError:
                raise _revoked(self._record) from None

    def _upload(self, path: ObjectPath, content: BinaryIO) -> None:
        with path.bucket.client(path.key) as s3:
            place: Any = {"Bucket": path.bucket.name, "Key": path.key}
            place["UploadId"] = s3.create_multipart_upload(**place)["UploadId"]
            self._record.upload(io.BytesIO(json.dumps(place).encode()))
            self.confirm()
            parts: Any = []
            while (part := content.read(_PART_SIZE)) or not parts:
                numbered: Any = {"PartNumber": len(parts) + 1}
                etag = s3.upload_part(**place, **numbered, Body=part)["ETag"]
                parts.append(numbered | {"ETag": etag})
            s3.complete_multipart_upload(**place, MultipartUpload={"Parts": parts})
        self._record.unlink()

    def remove(self, files: Iterable[Location]) -> None:
        etags = {}
        for file in files:
            assert isinstance(file, ObjectPath)
            with suppress(FileNotFoundError):
                etags[file] = file.stat().etag
        self.confirm()
        for file, etag in etags.items():
            # A folder's marker holds nothing, and SeaweedFS stalls on a condition for one.
            condition: Any = {} if file.key.endswith("/") else {"IfMatch": etag}
            with suppress(FileNotFoundError), file.bucket.client(file.key) as s3:
                s3.delete_object(Bucket=file.bucket.name, Key=file.key, **condition)

    def remove_tree(self, folder: Location) -> None:
        assert isinstance(folder, ObjectPath)
        self.remove(folder.contents())

    def revoke(self, other: Location) -> None:
        with suppress(FileNotFoundError), self._record.bucket.client(self._record.key) as s3:
            s3.abort_multipart_upload(**json.loads(other.read_bytes()))
        other.unlink(missing_ok=True)

    def end(self) -> None:
        with suppress(Outage):  # Otherwise the next lock holder revokes it.
            self.revoke(self._record)


def _revoked(lease: Location) -> Outage:
    cause = "This process lost its lock, and another has taken over."
    return Outage(f"Table {lease.parent.name}", cause, "Try again.")
