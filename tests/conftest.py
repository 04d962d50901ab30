import compileall
import os
import signal
import time

import pytest

import coexist_platform
from coexist_platform.project import clock
from tests.support.events import Topic
from tests.support.site import Site

GROUPS = ["engines", "end_to_end"]
# No Spark here lives long enough to repay its optimizing compiler.
QUICK_JAVA = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m"


def pytest_configure(config):
    """Workers, and the commands that tests start, inherit these."""
    # A background job ignores SIGINT, and Dagster would make it ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if not hasattr(config, "workerinput"):
        os.environ["JAVA_TOOL_OPTIONS"] = f"{os.environ.get('JAVA_TOOL_OPTIONS', '')} {QUICK_JAVA}"
        # Under PYTHONDONTWRITEBYTECODE each command would compile the package again.
        compileall.compile_dir(coexist_platform.__path__[0], quiet=2)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker has the shared servers, and the other the demos. The rest goes to either."""

    def turn(item):
        folder = item.path.parent.name
        return GROUPS.index(folder) if folder in GROUPS else len(GROUPS)

    items.sort(key=turn)
    for item in items:
        if turn(item) < len(GROUPS):
            item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


@pytest.fixture
def site(tmp_path):
    """A project with one table, `items`, held in memory."""
    return Site(tmp_path / "project").table()


@pytest.fixture
def disk_site(tmp_path):
    """A project with one table on real Hudi, which fails the test if it starts Spark."""
    return Site(tmp_path / "on disk", on_disk=True).table()


@pytest.fixture
def empty_site(tmp_path):
    return Site(tmp_path / "empty")


@pytest.fixture
def topic():
    return Topic()


@pytest.fixture
def pass_time(monkeypatch, set_clock):
    def move_clocks(seconds):
        uptime = clock.uptime
        monkeypatch.setattr(clock, "uptime", lambda: uptime() + seconds)
        set_clock(seconds)

    return move_clocks


@pytest.fixture
def set_clock(monkeypatch):
    """By that many seconds, with no time passing."""

    def move_clock(seconds):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + seconds)

    return move_clock
