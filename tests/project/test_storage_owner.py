"""One project writes a storage path."""

import shutil

import pytest

from coexist_platform import CoexistError
from tests.support.site import Site


@pytest.fixture
def site(site, topic, tmp_path):
    site.resources("storage", storage={"path": str(tmp_path / "tables")})
    site.ingest([topic.insert(id=1)]), topic.insert(id=2)
    return site


def copy_of(site, folder, **choices):
    copy = Site(folder)
    shutil.copytree(site.root, folder, dirs_exist_ok=True, **choices)
    copy.memory = site.memory
    return copy


@pytest.mark.parametrize("left_out", [".coexist", "nothing"])
def test_a_second_project_is_refused_until_it_takes_over(site, topic, tmp_path, left_out):
    second = copy_of(site, tmp_path / "second", ignore=shutil.ignore_patterns(left_out))
    for write in (lambda: second.ingest(topic.records), second.rebuild, second.clean_journal):
        with pytest.raises(CoexistError, match=f"belong to another project, in {site.root}"):
            write()
    assert (site.values(), second.check("files_intact").passed) == ([(1, None)], False)

    second.run("take-over", expect=2), second.run("take-over", "--yes")
    second.ingest(topic.records)
    with pytest.raises(CoexistError, match="belong to another project"):
        site.ingest(topic.records)
    assert len(second.values()) == 2


def test_a_project_that_was_moved_goes_on(site, topic):
    site.root = site.root.rename(site.root.with_name("moved"))
    site.ingest(topic.records)
    assert len(site.values()) == 2


def test_tables_whose_ledger_is_lost_wait_for_a_person(site, topic):
    (site.root / ".coexist" / "ledger.sqlite").unlink()
    with pytest.raises(CoexistError, match=r"another ledger.*coexist take-over"):
        site.ingest(topic.records)
