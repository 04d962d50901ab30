import time

import pytest

from tests.support.events import Topic
from tests.support.site import Site

ON_SERVERS = ["engines", "end_to_end"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker has the servers. The demo comes last, when it has the machine to itself.

    The story has servers of its own and mostly waits, so the other worker plays it meanwhile.
    """

    def turn(item):
        folder = "" if item.path.name == "test_story.py" else item.path.parent.name
        return ON_SERVERS.index(folder) if folder in ON_SERVERS else len(ON_SERVERS)

    items.sort(key=turn)
    for item in items:
        if turn(item) < len(ON_SERVERS):
            item.add_marker(pytest.mark.xdist_group("servers"))


@pytest.fixture
def site(tmp_path):
    """A project with one table, `items`, held in memory."""
    return Site(tmp_path / "project").table()


@pytest.fixture
def empty_site(tmp_path):
    return Site(tmp_path / "empty")


@pytest.fixture
def topic():
    return Topic()


@pytest.fixture
def pass_time(monkeypatch):
    def move_clock(seconds):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + seconds)

    return move_clock
