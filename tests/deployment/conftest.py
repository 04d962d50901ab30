"""What a company would run: a Spark cluster, a bucket, PostgreSQL and Kafka."""

import os

import pytest

from tests.deployment.store import SECRET_KEY, running_store
from tests.engines.conftest import host, name, servers  # noqa: F401

# Nothing here may look for credentials beyond this machine.
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "STORE_SECRET": SECRET_KEY}


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    with running_store(tmp_path_factory.mktemp("store")) as running:
        yield running
