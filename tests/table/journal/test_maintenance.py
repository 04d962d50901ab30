"""Merging and expiry, and what ingest does once the journal has forgotten."""

import random
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from coexist_platform.core import tiers
from coexist_platform.core.errors import CoexistError, TableStopped
from coexist_platform.table.journal import maintenance
from coexist_platform.table.journal.maintenance import clean_journal, plan_journal_cleaning
from tests.support.events import Topic, semantic

HOUR = timedelta(hours=1)


@pytest.fixture(autouse=True)
def few_files_are_worth_merging(monkeypatch):
    monkeypatch.setattr(maintenance, "_FILES_IN_FULL_RUN", 2)
    monkeypatch.setattr(maintenance, "_FILES_IN_NEWEST_RUN", 3)
    monkeypatch.setattr(tiers, "_RATIO", 1.5)


def tidy_up(site, retention=20 * HOUR, grace=HOUR):
    store, now = site.store(), datetime.fromtimestamp(time.time(), UTC)
    checkpoint = store.checkpoint()
    plan = plan_journal_cleaning(store.journal, checkpoint, now, retention, grace)
    with store.tidying() as lease:
        clean_journal(store.journal, plan, checkpoint, lease)


def forget(site):
    tidy_up(site, retention=-HOUR)
    assert site.store().journal.all_files() == []


def ranges(site):
    return [(file.first, file.last) for file in site.store().journal.all_files()]


def test_small_files_merge_but_not_across_a_schema_change_or_too_long_a_time(
    site, topic, pass_time
):
    for number in range(9):
        if number == 3:
            topic.columns["added"] = "string"
        if number == 6:
            pass_time(3601)
        site.ingest([topic.insert(id=number)])
    before = site.changes()
    tidy_up(site)
    assert (ranges(site), site.changes()) == ([(1, 3), (4, 6), (7, 9)], before)


def test_a_large_file_is_not_copied_again_for_a_few_small_ones(site, topic):
    site.ingest(topic.snapshot(*({"id": n, "name": f"row {n}"} for n in range(500))))
    site.ingest_in_batches_of(1, [topic.insert(id=-1), topic.insert(id=-2)])
    tidy_up(site)
    assert ranges(site) == [(1, 500), (501, 502)]


def test_the_newest_files_wait_until_there_are_enough_of_them(site, topic):
    for number, files in enumerate((1, 2, 1)):
        site.ingest([topic.insert(id=number)]), tidy_up(site)
        assert len(ranges(site)) == files


def test_a_reader_gets_each_change_once_while_files_are_merged_under_it(site, topic):
    site.ingest_in_batches_of(1, [topic.insert(id=number) for number in range(4)])
    reading = site.store().journal.changes(site.store().checkpoint())
    first = next(reading)
    tidy_up(site)
    assert [n for piece in (first, *reading) for n in piece["sequence"].to_pylist()] == [1, 2, 3, 4]


def test_a_missing_file_is_an_error_and_never_a_short_answer(site, topic):
    site.ingest_in_batches_of(1, [topic.insert(id=number) for number in range(3)])
    site.store().journal.all_files()[1].path.unlink()
    with pytest.raises(CoexistError, match="lacks the file with change 2"):
        site.changes()


@pytest.mark.parametrize("seed", range(6))
def test_whatever_step_is_killed_retention_is_kept_both_ways(
    site, topic, pass_time, monkeypatch, seed
):
    chance, written, grace = random.Random(seed), {}, HOUR * (seed % 2)

    def dying(operation):
        def sometimes(*arguments, **options):
            if chance.random() < 0.25:
                raise SystemExit
            return operation(*arguments, **options)

        return sometimes

    for number in range(40):
        site.ingest([topic.insert(id=number)])
        written[number] = time.time()
        pass_time(chance.choice([60, 60, 1200, 9000]))
        with monkeypatch.context() as patch, suppress(SystemExit):
            patch.setattr(Path, "unlink", dying(Path.unlink))
            patch.setattr(Path, "replace", dying(Path.replace))
            tidy_up(site, grace=grace)
        kept = [after[0] for _, _, after in site.changes()]
        assert kept == list(range(number + 1 - len(kept), number + 1))
        assert {n for n, at in written.items() if time.time() - at < 20 * 3600 - 1} <= set(kept)
        if number % 4 == 3:
            tidy_up(site, grace=grace)
            stored = [n - 1 for first, last in ranges(site) for n in range(first, last + 1)]
            assert len(stored) == len(set(stored))
            assert all(
                time.time() - written[n] <= (20 * HOUR + grace).total_seconds() + 1 for n in stored
            )


def test_changes_sent_again_after_they_expired_change_nothing(site, topic):
    topic.snapshot({"id": 1, "name": "a"}, {"id": 2, "name": "a"})
    topic.update(id=1, name="b"), topic.delete(id=2), topic.update(id=1, name="c")
    site.ingest(topic.records)
    forget(site)
    topic.redeliver(topic.records)
    topic.insert(id=3, name="new")
    site.ingest_in_batches_of(1, topic.records)
    assert (site.values(), site.changes()) == (
        [(1, "c"), (3, "new")],
        [("insert", None, (3, "new"))],
    )


def test_the_rest_of_a_transaction_still_arrives_after_its_start_expired(site, topic):
    source = topic.source()
    site.ingest([topic.send("c", after={"id": 1}, source=source)])
    forget(site)
    site.ingest([topic.send("c", after={"id": 2}, source=source)])
    assert len(site.values()) == 2


def test_a_dead_letter_older_than_the_journal_does_not_revive_a_deleted_row(site):
    topic = Topic({"id": "int32", "until": semantic("string", "time.ZonedTimestamp")})
    topic.insert(id=1, until="infinity"), topic.delete(id=1)
    site.ingest_in_batches_of(1, topic.records)
    forget(site)
    assert site.table(on_infinity="set_null").replay() == {"open": 1}
    assert (site.values(), "older than the journal" in site.letters()[0].cause) == ([], True)


def test_a_late_truncate_stops_the_table_once_the_rows_after_it_cannot_be_told(site):
    topic = Topic(partitions=2)
    truncate, later = topic.truncate(), topic.send("c", after={"id": 1}, partition=1)
    site.table(on_truncate="apply").ingest([later])
    forget(site)
    with pytest.raises(TableStopped, match="resnapshot"):
        site.ingest([truncate, later])
    assert len(site.values()) == 1


def test_a_later_horizon_is_refused(site, topic):
    site.ingest([topic.insert(id=1)])
    (site.store().journal.folder / "horizon.json").write_text('{"format": 2}')
    with pytest.raises(CoexistError, match=r"later release.*Upgrade"):
        site.changes()
