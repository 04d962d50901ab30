"""Random histories, cut at random, against a dictionary that plays the database."""

import contextlib
import random

import pytest

from coexist_platform.ingest import lookup
from tests.support.database import COLUMNS, Database


@pytest.mark.parametrize("seed", range(40))
def test_a_random_history_lands_exactly_and_each_change_is_journaled_once(site, seed, monkeypatch):
    monkeypatch.setattr(lookup, "SMALL_TABLE", 0)
    chance = random.Random(seed)
    database = Database(chance, logs_whole_rows=seed % 2)
    key = "code" if seed % 4 == 3 or seed % 8 == 2 else "id"
    site.table(key=[key], on_truncate="apply", partition_by="text" if seed % 5 == 0 else None)
    for _ in range(80):
        database.act()

    records = database.topic.records
    for end in [*sorted(chance.sample(range(len(records)), chance.choice([0, 5, 25]))), None]:
        if chance.random() < 0.2:
            site.memory["items"].fail_next_commit = True
            with contextlib.suppress(OSError):
                site.ingest(records[:end])
            site.memory["items"].fail_next_commit = False
        site.ingest(records[:end])

    assert site.rows() == sorted(database.rows.values(), key=lambda row: row[key])
    assert site.store().checkpoint().rows == len(database.rows)
    assert site.letters() == []
    replica, at = {}, list(COLUMNS).index(key)
    for _, before, after in site.changes():
        assert replica.pop((before or after)[at], None) == before
        replica |= {after[at]: after} if after else {}
    assert sorted(replica.values()) == sorted(site.values())
    if key == "id":
        assert len(site.changes()) == database.changes
