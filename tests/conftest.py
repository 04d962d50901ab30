import time

import pytest

from tests.support.events import Topic
from tests.support.site import Site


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
