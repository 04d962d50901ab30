"""One run decodes a file that has nothing of the person once, and trusts nothing else."""

from collections import Counter

import pytest

from coexist_platform.erasure.operations import verify
from coexist_platform.erasure.proof import table_files
from coexist_platform.erasure.proof.search import search_register
from coexist_platform.ledger.suppressions import SuppressedKey, SuppressionList


@pytest.fixture
def decoded(site, topic, monkeypatch):
    """Two people, each in a journal file of their own. Counts how often each file is decoded."""
    site.table(personal_data={"subject": "customer", "by": "id"})
    for number in (1, 2):
        topic.insert(id=number, name=f"person {number}"), site.ingest(topic.records)
    counts, judge = Counter(), table_files.judge_file

    def counting(matcher, file, **choices):
        counts[int(file.path.name[:19])] += 1
        return judge(matcher, file, **choices)

    monkeypatch.setattr(table_files, "judge_file", counting)
    return counts


def looking_for(site, number):
    listed = SuppressionList(site.ctx.ledger.erasures.key, {1: "customer"})
    listed.add([SuppressedKey("id:customer:number", str(number), 1)])
    return listed


def is_found(site, listed):
    return search_register(site.ctx, "customer", listed).holds_anything_of(1)


def test_someone_elses_file_is_decoded_once_in_a_run_and_again_in_the_next(site, decoded):
    assert site.erase(2).receipts[0].state == "gone"
    assert (decoded[1], decoded[2] > 1) == (1, True)
    site.erasing(verify)
    assert decoded[1] == 2


def test_a_file_that_changes_during_the_run_is_decoded_again(site, decoded):
    first, second = (file.path for file in site.store().journal.all_files())
    theirs = second.read_bytes()
    second.unlink()
    listed = looking_for(site, 2)
    assert not is_found(site, listed)
    first.write_bytes(theirs)
    assert is_found(site, listed)


def test_so_is_every_file_once_more_is_looked_for(site, decoded):
    narrow, other = looking_for(site, 3), looking_for(site, 1)
    assert not is_found(site, narrow)
    other.take_notes_from(narrow)
    narrow.add([SuppressedKey("id:customer:number", "1", 1)])
    assert (is_found(site, other), is_found(site, narrow)) == (True, True)
