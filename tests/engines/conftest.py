"""One Spark server, and one Kafka with its registry, Connect and PostgreSQL, for all tests."""

import uuid

import pytest
from pyspark.errors.utils import is_debugging_enabled

from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded import server
from coexist_platform.embedded.spark import SparkAccess
from coexist_platform.project.loader import load_project
from coexist_platform.running.stack import open_stack
from tests.support.servers import Servers
from tests.support.site import Site


@pytest.fixture(scope="package")
def host(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # A demo beside these tests would take a usual port while a killed server is away.
        patch.setattr(server.Server, "usual_port", property(lambda _: 0, lambda *_: None), False)
        yield load_project(Site(tmp_path_factory.mktemp("servers") / "blå [host]").root)


@pytest.fixture(scope="package")
def spark(host):
    # PySpark asks this once, of whichever session is active. Later that may be a stale one.
    is_debugging_enabled()
    with SparkAccess(host, Reporter()) as access:
        yield access


@pytest.fixture(scope="package")
def servers(host):
    with pytest.MonkeyPatch.context() as patch, open_stack(host, None, Reporter()) as stack:
        yield Servers(stack)
        patch.setattr(server, "_STOP_TIMEOUT", 1)  # Nothing of theirs is needed again.


@pytest.fixture
def empty_site(tmp_path, spark):
    """A project on real Hudi, in a folder whose name Spark could take for a pattern."""
    return Site(tmp_path / "blå [1] {a} 100%", spark)


@pytest.fixture
def site(empty_site):
    return empty_site.table()


@pytest.fixture
def name():
    """Unique among the topics, databases and connectors that the tests share."""
    return f"t{uuid.uuid4().hex[:8]}"
