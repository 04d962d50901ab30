"""Reads one version of an object, by ranges."""

import io
from typing import Any

from coexist_platform.core.errors import Outage
from coexist_platform.io.bucket import Bucket

# Most files are smaller, and Parquet is read from its end.
_TAIL = 2**20


class ObjectReader(io.RawIOBase):
    def __init__(self, bucket: Bucket, key: str) -> None:
        self._bucket, self._key, self._position = bucket, key, 0
        with bucket.client(key) as s3:
            head = s3.head_object(Bucket=bucket.name, Key=key)
        self._size, self._etag = head["ContentLength"], head["ETag"]
        self._tail_start = max(0, self._size - _TAIL)
        self._tail = self._fetch(self._tail_start, self._size)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        start, end = self._position, min(self._position + len(buffer), self._size)
        try:
            before_tail = self._fetch(start, min(end, self._tail_start))
        except FileNotFoundError as error:
            cause = "It was replaced or removed while it was being read."
            raise Outage(error.filename, cause, "Try again.") from None
        in_tail = (max(0, at - self._tail_start) for at in (start, end))
        data = before_tail + self._tail[slice(*in_tail)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _fetch(self, start: int, end: int) -> bytes:
        if start >= end:
            return b""
        with self._bucket.client(self._key) as s3:
            span = f"bytes={start}-{end - 1}"
            got = s3.get_object(
                Bucket=self._bucket.name, Key=self._key, Range=span, IfMatch=self._etag
            )
            return got["Body"].read()
