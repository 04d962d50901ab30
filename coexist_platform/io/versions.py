"""Old object versions and unfinished uploads in a bucket."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, NamedTuple

from coexist_platform.io.objects import ObjectPath


class OldVersion(NamedTuple):
    path: ObjectPath
    id: str


class Refusal(NamedTuple):
    code: str
    locked_until: datetime | None
    is_under_legal_hold: bool


class _Listed(NamedTuple):
    at: datetime
    is_latest: bool
    id: str
    size: int


def old_versions(folder: ObjectPath, by: datetime) -> Iterator[OldVersion]:
    """Non-empty versions that had been replaced or deleted by that time."""
    histories, bucket = defaultdict(list), folder.bucket
    with bucket.client(folder.key) as s3:
        pages = s3.get_paginator("list_object_versions")
        for page in pages.paginate(Bucket=bucket.name, Prefix=f"{folder.key}/"):
            for one in page.get("Versions", ()):
                facts = one["LastModified"], one["IsLatest"], one["VersionId"]
                histories[one["Key"]].append(_Listed(*facts, one["Size"]))
            for marker in page.get("DeleteMarkers", ()):
                facts = marker["LastModified"], marker["IsLatest"], marker["VersionId"]
                histories[marker["Key"]].append(_Listed(*facts, 0))
    for key, history in histories.items():
        history.sort()
        for version, successor in pairwise([*history, history[-1]]):
            if version.size and not version.is_latest and successor.at <= by:
                yield OldVersion(ObjectPath(bucket, key), version.id)


def remove_versions(versions: Iterable[OldVersion]) -> list[Refusal]:
    """Removes all that the store lets go. It never bypasses a lock."""
    from botocore.exceptions import ClientError

    refusals = []
    for path, version in versions:
        named: Any = {"Bucket": path.bucket.name, "Key": path.key, "VersionId": version}
        with suppress(FileNotFoundError), path.bucket.client(path.key) as s3:
            try:
                s3.delete_object(**named)
            except ClientError as error:
                facts = s3.head_object(**named)
                until = facts.get("ObjectLockRetainUntilDate")
                is_held = facts.get("ObjectLockLegalHoldStatus") == "ON"
                is_running = until and until > datetime.now(UTC)
                code = error.response.get("Error", {}).get("Code", "")
                refusals.append(Refusal(code, until if is_running else None, is_held))
    return refusals


def unfinished_uploads(folder: ObjectPath, by: datetime) -> Iterator[ObjectPath]:
    with folder.bucket.client(folder.key) as s3:
        pages = s3.get_paginator("list_multipart_uploads")
        for page in pages.paginate(Bucket=folder.bucket.name, Prefix=f"{folder.key}/"):
            for upload in page.get("Uploads", ()):
                if upload.get("Initiated", by) <= by:
                    yield ObjectPath(folder.bucket, upload["Key"])


def is_versioned(path: ObjectPath) -> bool:
    """Whether versioning is or ever was on, since suspending it removes no versions."""
    with path.bucket.client() as s3:
        return "Status" in s3.get_bucket_versioning(Bucket=path.bucket.name)
