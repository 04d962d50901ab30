"""SeaweedFS, as an S3 store on loopback."""

import json
import shutil
from contextlib import contextmanager, suppress

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from coexist_platform.embedded.ports import HOST, accepts, free_port
from coexist_platform.embedded.server import Server
from tests.support.engines import holds

ACCESS_KEY, SECRET_KEY = "register", "s3cret-of-the-store"


class Store:
    def __init__(self, port):
        self.endpoint = f"http://{HOST}:{port}"
        keys = {"aws_access_key_id": ACCESS_KEY, "aws_secret_access_key": SECRET_KEY}
        config = Config("us-east-1", request_checksum_calculation="when_required", proxies={})
        self.client = boto3.client("s3", endpoint_url=self.endpoint, config=config, **keys)
        self.options = keys | {"aws_endpoint": self.endpoint, "aws_allow_http": "true"}
        self.options["aws_region"] = "us-east-1"

    def settings(self, bucket, **more):
        keys = {"access_key": ACCESS_KEY, "secret_key": "${STORE_SECRET}"}
        return {"path": f"s3://{bucket}/books", "endpoint": self.endpoint} | keys | more

    def create(self, bucket, *, versioned=False, locked=False):
        self.client.create_bucket(
            Bucket=bucket, **{"ObjectLockEnabledForBucket": True} if locked else {}
        )
        if versioned:
            enabled = {"Status": "Enabled"}
            self.client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration=enabled)

    def versions_holding(self, bucket, text):
        """For each, whether it is the current one."""
        pages = self.client.get_paginator("list_object_versions").paginate(Bucket=bucket)
        return [
            one["IsLatest"]
            for page in pages
            for one in page.get("Versions", ())
            if one["Size"] and holds(self._read(bucket, one), text)
        ]

    def is_ready(self):
        with suppress(BotoCoreError, ClientError):
            self.create("ready")
        with suppress(BotoCoreError, ClientError):
            return self.client.put_object(Bucket="ready", Key="a", Body=b"a")
        return False

    def _read(self, bucket, one):
        got = self.client.get_object(Bucket=bucket, Key=one["Key"], VersionId=one["VersionId"])
        return got["Body"].read()


@contextmanager
def running_store(folder):
    if not (weed := shutil.which("weed")):
        pytest.fail("SeaweedFS's `weed` is not on the PATH. conda-forge has it, as `seaweedfs`.")
    server, port = Server(folder, "weed", 0), free_port()
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "register", "credentials": credentials, "actions": ["Admin"]}
    (users := folder / "users.json").write_text(json.dumps({"identities": [identity]}))
    command = [weed, "server", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}", "-s3"]
    command += [f"-s3.port={port}", f"-s3.config={users}", "-s3.port.iceberg=0"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=500"]
    command += ["-volume.preStopSeconds=0", "-master.raftHashicorp", "-master.electionTimeout=1s"]
    command += [f"-{part}.port={free_port()}" for part in ("master", "volume", "filer")]
    command += [f"-{part}.port.grpc={free_port()}" for part in ("master", "volume", "filer", "s3")]
    store = Store(port)
    server.start(command, port, lambda: accepts(port) and store.is_ready())
    try:
        yield store
    finally:
        server.stop()
