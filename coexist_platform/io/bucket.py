"""An S3 bucket's boto3 client, and its credentials in the forms that other libraries take."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from threading import Lock
from typing import TYPE_CHECKING, Any

from coexist_platform.core.errors import Outage, UsageError
from coexist_platform.io.settings import StorageSettings

if TYPE_CHECKING:
    from boto3 import Session
    from mypy_boto3_s3 import S3Client

_MISSING = ("404", "NoSuchKey", "NoSuchUpload", "PreconditionFailed")
_REMEDY = "Check that the store runs, `storage` in resources/, and the key's rights."
_CONNECTING = Lock()


@dataclass(frozen=True)
class Bucket:
    name: str
    settings: StorageSettings

    @contextmanager
    def client(self, key: str = "") -> Iterator[S3Client]:
        """An object that is gone, or has been replaced meanwhile, is a FileNotFoundError."""
        from botocore.exceptions import BotoCoreError, ClientError

        place = f"s3://{self.name}/{key}"
        try:
            yield self._connected()[1]
        except ClientError as error:
            if (code := error.response.get("Error", {}).get("Code")) in _MISSING:
                raise FileNotFoundError(2, "There is no such object", place) from None
            raise Outage(place, f"The store refuses ({code}).", _REMEDY) from None
        except BotoCoreError as error:
            cause = f"The store cannot be used ({type(error).__name__})."
            raise Outage(place, cause, _REMEDY) from None

    def object_store_options(self) -> dict[str, str]:
        """For hudi-rs and deltalake."""
        options = {f"aws_{name}": value for name, value in self._access().items()}
        options["aws_checksum_algorithm"] = "sha256"  # For Object Lock. It has no MD5.
        is_plain = (self.settings.endpoint or "").startswith("http:")
        return options | ({"aws_allow_http": "true"} if is_plain else {})

    def iceberg_properties(self) -> dict[str, str]:
        return {f"s3.{name.replace('_', '-')}": value for name, value in self._access().items()}

    def _access(self) -> dict[str, str]:
        with self.client():
            found = self._connected()[0].get_credentials()
            keys = found.get_frozen_credentials() if found else None
        if keys is None:
            raise Outage(f"s3://{self.name}", "No credentials were found for it.", _REMEDY)
        access = {
            "endpoint": self.settings.endpoint,
            "region": self.settings.region,
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "session_token": keys.token,
        }
        return {name: value for name, value in access.items() if value}

    def _connected(self) -> tuple[Session, S3Client]:
        with _CONNECTING:
            return _connect(self.settings, os.getpid())


@cache
def _connect(settings: StorageSettings, _process: int) -> tuple[Session, S3Client]:
    from boto3 import Session
    from botocore.config import Config

    secret = settings.secret_key.get_secret_value() if settings.secret_key else None
    session = Session(settings.access_key, secret, region_name=settings.region)
    config = Config(
        connect_timeout=10,
        max_pool_connections=32,
        retries={"mode": "standard", "total_max_attempts": 3},
        s3={"addressing_style": "path" if settings.endpoint else "auto"},
        # Many stores that are otherwise compatible lack Amazon's newer checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    try:
        client = session.client("s3", endpoint_url=settings.endpoint, config=config)
    except ValueError:
        cause, remedy = "S3's client refuses one of them.", "Write names without underscores."
        raise UsageError("`storage.endpoint` and `region`", cause, remedy) from None
    for upload in ("PutObject", "UploadPart"):
        client.meta.events.register(f"before-call.s3.{upload}", _add_checksum)
    return session, client


def _add_checksum(params: dict[str, Any], **_: object) -> None:
    """A bucket with Object Lock refuses an upload without one, and every store knows MD5."""
    from botocore.utils import calculate_md5

    params["headers"]["Content-MD5"] = calculate_md5(params["body"] or b"")
