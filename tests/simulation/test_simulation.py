"""A short `make simulate`, and proof that it notices a writer that is wrong."""

from collections import Counter
from contextlib import contextmanager

import pytest

from coexist_platform.core.errors import CoexistError
from coexist_platform.io import atomic, leases
from coexist_platform.table.hudi import timeline
from coexist_platform.table.hudi.direct import writer
from tests.simulation.run import FAULTS, Simulation, Wrong


def simulate(folder, seeds):
    return sum((Simulation(folder / str(seed), seed).run() for seed in seeds), Counter())


def test_nothing_is_lost_repeated_or_revived(tmp_path):
    landed = simulate(tmp_path, [*range(4), 25, 622])  # In these two, a cut follows a kill.
    assert {fault for fault, _ in landed} == set(FAULTS)
    assert {step for _, step in landed} >= {"write", "sync file", "rename", "link", "sync folder"}


@contextmanager
def without_a_fence(_, path):
    with atomic.replacing(path, path.with_name(".draft")) as out:
        yield out


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (atomic, "sync", lambda _: None),
        (writer, "next_time", lambda _: timeline.next_time([])),
        (leases.FolderLease, "writing", without_a_fence),
    ],
    ids=["no folder is synced", "instants follow the clock", "no lease fences a writer"],
)
def test_a_planted_fault_is_noticed(tmp_path, monkeypatch, owner, name, fault):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises((Wrong, CoexistError)):
        simulate(tmp_path, range(10))
