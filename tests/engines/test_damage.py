"""Storage that has lost files, or has been copied or restored in part."""

import shutil
from contextlib import suppress

import pytest

from coexist_platform import CoexistError, Register
from coexist_platform.core.errors import TableDamaged
from coexist_platform.erasure.operations import finish
from coexist_platform.maintenance import cleaning
from coexist_platform.table.hudi.inventory import summary_path
from coexist_platform.table.hudi.timeline import archived_instants
from tests.support.events import Topic
from tests.support.people import People
from tests.support.site import Site

ROWS = [(1, "5"), (2, "a"), (3, "a"), (4, "a")]


class BackedUpTable:
    """A table with base files, logs and archived commits, and a backup of it."""

    def __init__(self, folder, spark):
        self.site = site = Site(folder / "project", spark).table()
        topic, self.state = Topic(), site.root / ".coexist"
        site.ingest(topic.snapshot(*({"id": n, "name": "a"} for n in range(1, 5))))
        for number in range(6):
            site.ingest([topic.update(id=1, name=str(number))])
            if number == 2:
                self.earlier = shutil.copytree(self.state, folder / "earlier")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(cleaning, "LONGEST_TIMELINE", 4)
            patch.setattr(cleaning, "_COMMITS_LEFT_ACTIVE", 3)
            site.clean()
        self.table, self.news = site.store().table.path, [topic.insert(id=5)]
        assert any(archived_instants(self.table))
        self.backup = shutil.copytree(self.state, folder / "backup")

    def restore(self, backup, part=""):
        shutil.rmtree(self.state / part), shutil.copytree(backup / part, self.state / part)

    def files(self):
        paths = (path for f in (self.table, self.state / "journal") for path in f.rglob("*"))
        return {p: p.stat().st_size for p in paths if p.is_file() and ".heartbeat" not in p.parts}

    def assert_refused(self, words):
        """By each way in, and with nothing changed."""
        site, before = self.site, self.files()
        table = Register(site.root).table("items")
        for use in (table.snapshot, lambda: site.ingest(self.news), site.rebuild):
            with pytest.raises(TableDamaged, match=words):
                use()
        with suppress(TableDamaged):
            site.clean()
        assert self.files() == before
        assert not site.check("files_intact").passed


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, spark):
    return BackedUpTable(tmp_path_factory.mktemp("damage"), spark)


@pytest.fixture
def stored(prepared):
    prepared.restore(prepared.backup)
    return prepared


def remove(path):
    path.unlink()


def empty(path):
    path.write_bytes(b"")


def cut(path):
    path.write_bytes(path.read_bytes()[:-10])


def test_with_nothing_damaged_it_passes_even_without_its_summary(stored):
    for _ in "ab":
        assert (stored.site.values(), stored.site.check("files_intact").passed) == (ROWS, True)
        summary_path(stored.table).unlink(missing_ok=True)


@pytest.mark.parametrize("damage", [remove, empty, cut])
@pytest.mark.parametrize(
    ("pattern", "which"), [("*.parquet", min), (".*.log.*", min), (".*.log.*", max)]
)
def test_a_file_that_a_commit_names(stored, pattern, which, damage):
    damage(path := which(stored.table.glob(pattern)))
    stored.assert_refused(f"{path.name}: It (is missing|has .* bytes).*Restore the table's")


def test_the_commands_name_the_file_and_go_on_after_a_restore(stored):
    empty(path := max(stored.table.glob(".*.log.*")))
    assert path.name in stored.site.run("show", "items", expect=1).stderr
    assert path.name in stored.site.run("check", expect=1).stdout
    stored.restore(stored.backup, "register"), stored.site.ingest(stored.news)
    assert stored.site.values() == [*ROWS, (5, None)]


@pytest.mark.parametrize("lost", [".hoodie", ".hoodie/timeline", ""])
def test_a_table_without_its_timeline_is_not_taken_for_a_new_one(stored, lost):
    shutil.rmtree(stored.table / lost)
    stored.assert_refused("It has no commit, though the table or its journal has files")


def test_a_commit_that_is_missing_from_the_middle(stored):
    sorted(stored.table.glob(".hoodie/timeline/*_*.deltacommit"))[-2].unlink()
    stored.assert_refused("The timeline lacks commit")


def test_a_timeline_that_is_older_than_its_files(stored):
    stored.restore(stored.earlier, "register/items/.hoodie")
    stored.assert_refused("The timeline lacks commit")


@pytest.mark.parametrize(
    ("part", "words"), [("register", "goes on well past"), ("journal", "lacks the file")]
)
def test_a_table_and_a_journal_from_different_backups(stored, part, words):
    stored.restore(stored.earlier, part)
    result = stored.site.check("files_intact")
    assert (result.passed, words in result.message) == (False, True)


def test_a_journal_file_with_a_changed_byte(stored):
    path = min(stored.site.store().journal.folder.glob("*.parquet"))
    data = bytearray(path.read_bytes())
    data[data.index(b"\x28\xb5\x2f\xfd") + 12] ^= 1  # In its first compressed page.
    path.write_bytes(data)
    with pytest.raises(TableDamaged, match=path.name):
        stored.site.changes()


def test_a_table_that_is_restored_from_before_an_erasure_is_not_read(empty_site, tmp_path):
    site, state = empty_site, empty_site.root / ".coexist"
    people = People(site, ("customers",))
    backup = shutil.copytree(state, tmp_path / "backup")
    site.erase(7)
    for part in ("register", "journal"):
        shutil.rmtree(state / part), shutil.copytree(backup / part, state / part)
    with pytest.raises(CoexistError, match="restored from before erasure 1"):
        Register(site.root).table("customers").snapshot()
    site.erasing(finish, all_too=True)
    assert (people.ids(), len(Register(site.root).table("customers").snapshot())) == (
        {"customers": [8, 70]},
        2,
    )


def test_a_timeline_that_lacks_only_its_newest_commit_costs_the_journal_nothing(stored):
    stored.site.ingest(stored.news), stored.restore(stored.backup, "register/items/.hoodie")
    stored.assert_refused("The timeline lacks commit")


def test_a_tables_only_commit(site, topic):
    site.ingest([topic.insert(id=1)])
    [commit] = site.store().table.path.glob(".hoodie/timeline/*_*.deltacommit")
    commit.unlink()
    for use in (site.values, site.clean, lambda: site.ingest(topic.records)):
        with pytest.raises(TableDamaged, match="It has no commit"):
            use()
    commit.touch()
    with pytest.raises(TableDamaged, match="rolls it back"):
        site.values()
    site.ingest(topic.records)
    assert (site.values(), len(site.changes())) == ([(1, None)], 1)


def test_an_archiving_that_was_refused_leaves_nothing_to_harm_the_next_table(stored):
    site = stored.site
    remove(max(stored.table.glob(".*.log.*")))
    with site.store().servicing() as services, pytest.raises(TableDamaged):
        services.archive(keep=2)
    shutil.rmtree(stored.table), shutil.rmtree(stored.state / "journal")
    site.ingest(stored.news)
    with site.store().servicing():
        assert site.values() == [(5, None)]
