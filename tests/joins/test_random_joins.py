"""On seeded histories, a joined table equals the same query run afresh by SQLite."""

import random

import pytest

from coexist_platform.joins import changes, cut
from tests.support.parties import Parties


def run(site, seed):
    chance, erp = random.Random(seed), Parties(site)
    starts_at = chance.choice((0, 0, 3))
    for turn in range(10):
        if turn == starts_at:
            erp.declare()
        for _ in range(chance.choice((1, 2, 9))):
            for _ in range(chance.randint(1, 3)):
                erp.change_at_random(chance)
            erp.commit()
        erp.ingest()
        assert turn < starts_at or erp.joined() == erp.afresh()
    return erp


@pytest.mark.parametrize("seed", range(6))
def test_it_equals_the_query_and_its_feed_has_each_change_once(empty_site, seed, monkeypatch):
    monkeypatch.setattr(cut, "BATCH", 2 if seed % 2 else 1000)
    erp, replica = run(empty_site, seed), {}
    for _, before, after in empty_site.changes("customers"):
        assert before != after
        assert replica.pop((before or after)[0], None) == before
        replica |= {after[0]: after} if after else {}
    assert sorted(replica.values()) == empty_site.values("customers")
    assert len(replica) == len(erp.afresh())


def test_the_comparison_catches_a_parent_that_a_child_has_left(empty_site, monkeypatch):
    def only_new_images(self, columns):
        return self._images(self._altering(columns), "after")

    monkeypatch.setattr(changes.Stretch, "changed", only_new_images)
    with pytest.raises(AssertionError):
        run(empty_site, 0)
