"""A path to an S3 object, with the subset of pathlib that applies to a bucket.

It has no `__fspath__`, so no library can take it for a local file. Nothing is cached on disk,
where an erasure would not find it.
"""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import IO, BinaryIO, Literal, NamedTuple

from coexist_platform.io.bucket import Bucket
from coexist_platform.io.object_reader import ObjectReader

_LARGEST_PUT = 2**31


class ObjectStat(NamedTuple):
    st_size: int
    st_mtime: float
    """In whole seconds, by the store's clock."""
    etag: str


@dataclass(frozen=True)
class ObjectPath:
    bucket: Bucket = field(repr=False)
    key: str
    listed_as: ObjectStat | Literal["folder"] | None = field(default=None, compare=False)
    """Cached from the listing that produced this path, to save a request per object."""

    def __str__(self) -> str:
        return f"s3://{self.bucket.name}/{self.key}".rstrip("/")

    def __truediv__(self, name: str) -> ObjectPath:
        return ObjectPath(self.bucket, f"{self.key}/{name}".strip("/"))

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    @property
    def parent(self) -> ObjectPath:
        return ObjectPath(self.bucket, self.key.rpartition("/")[0])

    def with_suffix(self, suffix: str) -> ObjectPath:
        return ObjectPath(self.bucket, str(PurePosixPath(self.key).with_suffix(suffix)))

    def as_uri(self) -> str:
        return str(self)

    def stat(self) -> ObjectStat:
        if isinstance(self.listed_as, ObjectStat):
            return self.listed_as
        with self.bucket.client(self.key) as s3:
            head = s3.head_object(Bucket=self.bucket.name, Key=self.key)
        return ObjectStat(head["ContentLength"], head["LastModified"].timestamp(), head["ETag"])

    def is_file(self) -> bool:
        """Asks the store again, ignoring any cached listing."""
        return any(
            path == self and path.listed_as != "folder" for path in self._list(self.key, "/")
        )

    def is_dir(self) -> bool:
        """A folder exists as long as it contains an object."""
        return self.listed_as == "folder" if self.listed_as else any(self.files())

    def exists(self) -> bool:
        return self.is_file() or any(self.files())

    def glob(self, pattern: str) -> Iterator[ObjectPath]:
        """Matches direct children only."""
        return (path for path in self._list(self._prefix, "/") if fnmatchcase(path.name, pattern))

    def files(self) -> Iterator[ObjectPath]:
        """Every object under this folder, at any depth."""
        return self._list(self._prefix, "")

    def open(self, _mode: Literal["rb"]) -> BinaryIO:
        return io.BufferedReader(ObjectReader(self.bucket, self.key), 2**16)

    def read_bytes(self) -> bytes:
        with self.bucket.client(self.key) as s3:
            return s3.get_object(Bucket=self.bucket.name, Key=self.key)["Body"].read()

    def read_text(self, encoding: str = "utf-8") -> str:
        return self.read_bytes().decode(encoding)

    def mkdir(self, *, parents: bool = False, exist_ok: bool = False) -> None:
        """A bucket needs no folders."""

    def touch(self) -> None:
        self.upload(io.BytesIO())

    def upload(self, content: IO[bytes]) -> None:
        from boto3.s3.transfer import TransferConfig

        content.seek(0)
        # Avoid multipart uploads, whose parts stay behind after a crash.
        config = TransferConfig(multipart_threshold=_LARGEST_PUT, use_threads=False)
        with self.bucket.client(self.key) as s3:
            s3.upload_fileobj(content, self.bucket.name, self.key, Config=config)

    def copy_to(self, target: ObjectPath) -> None:
        with self.bucket.client(self.key) as s3:
            s3.copy({"Bucket": self.bucket.name, "Key": self.key}, target.bucket.name, target.key)

    def unlink(self, *, missing_ok: bool = False) -> None:
        # In a versioned bucket, deleting what is not there would leave a marker each time.
        if not missing_ok or self.listed_as or self.is_file():
            with self.bucket.client(self.key) as s3:
                s3.delete_object(Bucket=self.bucket.name, Key=self.key)

    def contents(self) -> list[ObjectPath]:
        """All objects to remove, with folder markers, or Hudi would still see the folders."""
        return list(self._list(self._prefix, "", markers=True))[::-1]

    def remove_tree(self) -> None:
        for path in self.contents():
            path.unlink()

    @property
    def _prefix(self) -> str:
        return f"{self.key}/".lstrip("/")

    def _list(self, prefix: str, delimiter: str, *, markers: bool = False) -> Iterator[ObjectPath]:
        with self.bucket.client(prefix) as s3:
            pages = s3.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self.bucket.name, Prefix=prefix, Delimiter=delimiter):
                for folder in page.get("CommonPrefixes", ()):
                    yield ObjectPath(self.bucket, folder["Prefix"].removesuffix("/"), "folder")
                for one in page.get("Contents", ()):
                    # Hadoop marks a folder with an empty object.
                    if markers or one["Size"] or not one["Key"].endswith("/"):
                        stat = ObjectStat(one["Size"], one["LastModified"].timestamp(), one["ETag"])
                        yield ObjectPath(self.bucket, one["Key"], stat)
