"""Feeds and past reads, against a dictionary, with maintenance and failed readers in between."""

import contextlib
import random

import pytest

from coexist_platform.ingest import lookup
from coexist_platform.table.journal import files
from tests.support.database import Database
from tests.support.replica import Replica, by_id, listed, moment, rows_of


@pytest.mark.parametrize("seed", range(8))
def test_replicas_equal_the_table_and_the_past_is_as_it_was(site, seed, monkeypatch):
    monkeypatch.setattr(lookup, "SMALL_TABLE", 0)
    monkeypatch.setattr(files, "_ROW_GROUP", 4)
    chance, key = random.Random(seed), "id"
    database = Database(chance, logs_whole_rows=seed % 2)
    site.table(on_truncate="apply")
    table, replicas, past = site.reader(), {False: Replica(), True: Replica()}, []

    for step in range(12):
        for _ in range(chance.randrange(12)):
            database.act()
        site.ingest(database.topic.records)
        past.append((moment(), by_id(database.rows.values())))
        if chance.random() < 0.3:
            site.clean_journal()
        if seed > 3 and chance.random() < 0.3:
            key = "code" if key == "id" else "id"
            site.table(key=[key], on_truncate="apply").rebuild()
        for images, replica in replicas.items():
            replica.rekey(key)
            if chance.random() < 0.3:
                with (
                    contextlib.suppress(OSError),
                    table.changes(consumer=f"{images}", images=images) as c,
                ):
                    listed(c)
                    raise OSError
            if chance.random() < 0.5 or step == 11:
                replica.follow(table, f"{images}", images=images)
                assert replica.rows == past[-1][1]

    assert [rows_of(table, as_of=time) for time, _ in past] == [rows for _, rows in past]
