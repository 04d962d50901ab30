"""A writer that has lost its lock, and goes on believing that it holds it."""

import os
from contextlib import suppress

import pytest

from coexist_platform import Outage
from coexist_platform.io.leases import leased


def still_believes():
    pass


def assert_a_stalled_writer_harms_nothing(folder):
    """It stalls just after it has confirmed its lock, and the next holder commits meanwhile."""
    journal = folder / "journal" / "1-1.parquet"

    def stall():
        if stalls and stalls.pop():
            with leased(folder / "work", "writing", still_believes) as successor:
                successor.write(journal, contents.pop())

    for harm in (
        lambda lease: lease.remove([journal]),
        lambda lease: lease.write(journal, b"stale"),
        lambda lease: lease.remove_tree(journal.parent),
    ):
        stalls, contents = [], [committed := os.urandom(8)]
        with leased(folder / "work", "writing", stall) as lease:
            lease.write(journal, b"uncommitted"), stalls.append(True)
            with suppress(Outage):
                harm(lease)
        assert (stalls, journal.read_bytes()) == ([], committed)


def test_it_cannot_harm_a_later_commit(tmp_path):
    assert_a_stalled_writer_harms_nothing(tmp_path)


def test_it_is_told(tmp_path):
    with leased(tmp_path, "writing", still_believes) as lease:
        with leased(tmp_path, "tidying", still_believes):
            lease.write(tmp_path / "a", b"")
        with leased(tmp_path, "writing", still_believes), pytest.raises(Outage, match="lost its"):
            lease.write(tmp_path / "b", b"")
