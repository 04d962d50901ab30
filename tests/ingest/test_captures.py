import json
import random

import pytest

from tests.support.captures import CAPTURES, NAMES, assert_equals_final, describe_tables
from tests.support.site import Site


def ingest(site, capture, batch_size=10**7):
    names = describe_tables(site, capture)
    site.resources("ingest", ingest={"batch_size": batch_size})
    site.ingest_file(CAPTURES / capture / "records.jsonl")
    return names


@pytest.mark.parametrize("batch_size", [1, 5000, 10**7])
@pytest.mark.parametrize("capture", NAMES)
def test_a_capture_gives_its_databases_rows_in_batches_of_any_size(empty_site, capture, batch_size):
    for name in ingest(empty_site, capture, batch_size):
        assert_equals_final(empty_site, capture, name)
    assert empty_site.letters() == []


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("capture", ["lifecycle-json", "resnapshot-json"])
def test_partitions_may_run_far_ahead_of_one_another(empty_site, tmp_path, capture, seed):
    names, chance = describe_tables(empty_site, capture), random.Random(seed)
    lines = (CAPTURES / capture / "records.jsonl").read_text().splitlines()
    for partition in chance.sample(range(3), 3):
        part = [line for line in lines if json.loads(line)["partition"] == partition]
        (tmp_path / "part.jsonl").write_text("\n".join(part))
        empty_site.ingest_file(tmp_path / "part.jsonl")
    for name in names:
        assert_equals_final(empty_site, capture, name)


def test_the_journal_is_the_same_in_batches_of_any_size(tmp_path):
    journals = []
    for size in (1, 3000, 10**7):
        ingest(site := Site(tmp_path / str(size)), "resnapshot-avro", size)
        journals.append(sorted(site.changes("stock"), key=lambda line: (line[1] or line[2])[0]))
    assert journals[0] == journals[1] == journals[2]


@pytest.mark.parametrize("batch_size", [1, 10**7])
def test_changes_sent_again_after_a_crash_are_journaled_once(empty_site, batch_size):
    ingest(empty_site, "resnapshot-avro", batch_size)
    changes = empty_site.changes("stock")
    assert [op for op, before, after in changes if (before or after)[0] == 200] == [
        "insert",
        "delete",
    ]
    assert [a[1] for _, _, a in changes if a and a[0] == 3 and a[1] >= 100] == [100, 101, 102, 103]


def test_reading_a_capture_twice_changes_nothing(empty_site):
    ingest(empty_site, "lifecycle-avro")
    checkpoint = empty_site.store("order_lines").checkpoint()
    ingest(empty_site, "lifecycle-avro")
    assert empty_site.store("order_lines").checkpoint() == checkpoint


def test_the_producers_losses_are_warned_of(empty_site):
    ingest(empty_site, "types-avro")
    ingest(empty_site, "evolution-json")
    assert "`c_default_text` allows NULL and has a default" in empty_site.notices("all_types")
    assert "`tier` was added with a default" in empty_site.notices("accounts")
    assert "`legacy` is no longer sent" in empty_site.notices("accounts")


def test_a_loss_is_not_guessed_at_if_the_connector_can_be_asked(empty_site):
    empty_site.resources("erp", sources={"erp": {"connector": {"settings": {"a": "b"}}}})
    ingest(empty_site, "types-avro")
    assert empty_site.rows("all_types")
    assert "allows NULL" not in empty_site.notices("all_types")
