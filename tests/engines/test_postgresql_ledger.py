"""The ledger and its locks in PostgreSQL. A second project folder plays a second machine."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from coexist_platform.core.errors import CoexistError, Outage
from coexist_platform.core.signature import signed
from coexist_platform.erasure import run
from coexist_platform.erasure.operations import attest, finish, lift, verify
from coexist_platform.ledger.dead_letters import DeadLetter
from coexist_platform.ledger.schema import metadata
from coexist_platform.table.stored import Write
from tests.support.engines import assert_plain_hudi
from tests.support.people import SECRET, WITHOUT_SEVEN, People
from tests.support.replica import Replica, listed, rows_of
from tests.support.site import Site
from tests.support.systems import Systems


@pytest.fixture
def database(servers, name):
    with servers.create_database(name) as connection:
        yield connection


@pytest.fixture
def machine(servers, database, name, tmp_path):
    def open_project(folder, spark=None):
        site = Site(tmp_path / folder, spark)
        site.resources("ledger", ledger={"database": servers.postgresql_address(name)})
        site.resources("storage", storage={"path": str(tmp_path / "shared")})
        return site

    return open_project


def break_connections(database):
    database.execute(
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )


def test_the_migrations_build_todays_ledger_and_a_later_one_is_refused(machine, database):
    site = machine("a")
    with site.ctx.ledger.database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    assert not list(site.root.rglob("*.sqlite"))
    database.execute("UPDATE coexist.alembic_version SET version_num = '99'")
    with pytest.raises(CoexistError, match=r"later release.*Upgrade"):
        site.letters()


def test_a_wrong_password_is_an_outage_that_does_not_quote_it(servers, machine, name):
    site = machine("a").table()
    address = servers.postgresql_address(name) | {"password": "hunter2"}
    site.resources("ledger", ledger={"database": address})
    told = site.run("status", expect=1).stderr
    assert "`ledger.database`" in told
    assert "hunter2" not in told


def test_an_erasure_leaves_nothing_in_the_dead_letters_files(machine, database):
    def is_in_files():
        database.execute("CHECKPOINT")
        [(folder, path)] = database.execute(
            "SELECT current_setting('data_directory'), pg_relation_filepath('coexist.dead_letters')"
        )
        return any(SECRET.encode() in f.read_bytes() for f in Path(folder, path).parent.iterdir())

    people = People(site := machine("a"))
    record = people.orders.insert(id=99, customer_id=7, note=SECRET)
    site.ctx.ledger.dead_letters.add([DeadLetter("orders", record, "Planted.", "9\0", 0)])
    database.execute("ANALYZE")
    assert (site.letters()[0].row_key, is_in_files()) == ("9\0", True)
    assert site.erase(7).receipts[0].state == "gone"
    assert (people.ids(), is_in_files()) == (WITHOUT_SEVEN, False)
    assert site.receipt().copies["ledger"].status == "outstanding"
    site.erasing(attest, [1], ["ledger"], signed("Ola")), site.erasing(finish, all_too=True)
    assert site.erasing(verify)[0].receipts[0].copies["ledger"].status == "attested"


def test_a_wipe_that_waits_for_a_backup_holds_nothing_up(machine, database):
    ledger = machine("a").ctx.ledger
    with ThreadPoolExecutor(1) as pool:
        with database.transaction():
            database.execute("SELECT * FROM coexist.dead_letters")
            wiping = pool.submit(ledger.database.wipe)
            time.sleep(0.5)
            assert (ledger.dead_letters.open_counts(), wiping.done()) == ({}, False)
        wiping.result()


def test_handovers_and_cursors_are_kept(machine):
    systems, replica = Systems(site := machine("a")), Replica()
    for system in systems.all:
        system.insert(1, "Ås", "11", "NO")
    systems.ingest(), replica.follow(site.reader(), "copy")
    systems.hand_over("contact"), systems.crm.update(1, telephone="22"), systems.ingest()
    replica.follow(site.reader(), "copy")
    assert replica.rows == rows_of(site.reader())
    assert replica.rows[0]["phone"] == "22"


def test_a_lock_holds_between_machines_and_is_lost_with_its_connection(machine, database):
    def lock(site):
        return site.ctx.ledger.database.lock(site.root / "items" / "writing.lock")

    here, there = machine("a"), machine("b")
    with lock(here).holding(0, Outage("", "", "")) as held:
        assert (lock(there).is_held(), lock(there).acquire(0.2)) == (True, False)
        held.confirm(), break_connections(database)
        assert (lock(here).is_held(), lock(there).is_held()) == (True, False)
        with pytest.raises(Outage, match="a lock was lost"):
            held.confirm()
    assert not lock(here).is_held()


def test_a_consumer_that_has_lost_its_lock_leaves_the_cursor_alone(machine, database, topic):
    (site := machine("a").table()).ingest([topic.insert(id=1)])

    def read_through_a_break():
        with site.reader().changes(consumer="copy") as changes:
            listed(changes), break_connections(database)

    with pytest.raises(Outage, match="a lock was lost"):
        read_through_a_break()
    assert site.ctx.ledger.consumers.cursors() == []


def test_a_search_that_has_lost_its_lock_does_not_undo_a_lifting(machine, database, monkeypatch):
    here, there = machine("a"), machine("b")
    People(here), here.erase(7)
    shutil.copytree(here.root, there.root, dirs_exist_ok=True)
    there.memory = here.memory

    def lift_meanwhile(ctx, specs, searched, **_):
        break_connections(database), there.erasing(lift, 1, signed("Ola", "Wrong customer"))
        return searched

    monkeypatch.setattr(run, "with_versions", lift_meanwhile)
    with pytest.raises(Outage, match="Erasure 1: Another run has issued a receipt"):
        here.erasing(verify)
    assert here.receipt().state == "lifted"


@pytest.fixture
def writers(machine, spark, monkeypatch):
    """They share no lock file, as on object storage."""
    here, there = machine("a", spark).table(), machine("b", spark)
    shutil.copytree(here.root / "assets", there.root / "assets", dirs_exist_ok=True)
    monkeypatch.setattr("fcntl.flock", lambda *_: None)
    return here, there


def test_two_writers_contend_for_one_table_and_each_change_counts_once(writers, spark, topic):
    for number in range(12):
        topic.update(id=number % 3, name=str(number)) if number > 2 else topic.insert(id=number)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda site: site.ingest_in_batches_of(2, topic.records), writers))
    assert writers[0].values() == [(0, "9"), (1, "10"), (2, "11")]
    assert len(writers[1].changes()) == 12
    assert_plain_hudi(writers[0], spark)


def test_a_writer_that_has_lost_its_lock_undoes_nothing(writers, database, topic):
    here, there = writers
    here.ingest([topic.insert(id=1)]), topic.insert(id=2)
    with (store := here.store()).locked() as writer:
        stale = store.checkpoint()
        break_connections(database), there.ingest(topic.records)
        with pytest.raises(Outage, match="a lock was lost"):
            store.commit(writer, Write.progress_only(stale))
    assert (len(here.values()), len(here.changes())) == (2, 2)
