"""A released line may never leave interface.txt. A new one is added there on purpose."""

from pathlib import Path

from tests.release.interface import interface

PINNED = set((Path(__file__).parent / "interface.txt").read_text().splitlines())


def test_nothing_that_a_program_may_use_has_gone():
    assert PINNED - set(interface()) == set()


def test_nothing_has_become_public_by_accident():
    assert set(interface()) - PINNED == set()
