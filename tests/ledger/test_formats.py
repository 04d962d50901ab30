"""Stored formats carry a version, and one from a later release is refused rather than misread."""

import json
import sqlite3
from contextlib import closing

import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from coexist_platform.core.errors import CoexistError
from coexist_platform.demo.dump.run import dump_project
from coexist_platform.ledger.schema import metadata
from coexist_platform.table.hudi.markers import Marker
from tests.support.people import People


def ledger_file(site):
    site.letters()
    return site.root / ".coexist" / "ledger.sqlite"


def test_the_migrations_build_todays_ledger(site):
    engine = sa.create_engine(f"sqlite:///{ledger_file(site)}", poolclass=sa.NullPool)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_later_ledger_is_refused(site):
    with closing(sqlite3.connect(ledger_file(site))) as ledger, ledger:
        ledger.execute("UPDATE alembic_version SET version_num = '99'")
    with pytest.raises(CoexistError, match=r"later release.*Upgrade"):
        site.letters()


def test_a_later_journal_is_refused(site, topic):
    site.ingest([topic.insert(id=1)])
    [path] = site.store().journal.folder.glob("*.parquet")
    later = pq.read_table(path).replace_schema_metadata({"coexist": json.dumps({"format": 2})})
    pq.write_table(later, path)
    with pytest.raises(CoexistError, match=r"later release.*Upgrade"):
        site.changes()


def test_a_later_note_of_a_write_is_refused_and_kept(tmp_path):
    (note := tmp_path / "write.json").write_text('{"format": 3}')
    with pytest.raises(CoexistError, match=r"later release.*Upgrade"):
        Marker.read(note)
    assert note.read_text() == '{"format": 3}'


def test_a_later_project_of_a_dump_is_refused(tmp_path):
    (dump := tmp_path / "dump.sql").write_text("CREATE TABLE t (id int);")
    (folder := tmp_path / "project").mkdir()
    (dump_project(folder, dump) / ".coexist" / "dump.json").write_text('{"format": 2}')
    with pytest.raises(CoexistError, match=r"later release.*Upgrade"):
        dump_project(folder, dump)


def test_a_journal_file_counts_only_once_a_commit_covers_it(site, topic):
    site.ingest([topic.insert(id=1)])
    topic.insert(id=2), topic.insert(id=3)
    site.memory["items"].fail_next_commit = True
    with pytest.raises(OSError, match="No space"):
        site.ingest(topic.records)
    assert (len(list(site.store().journal.folder.glob("*.parquet"))), len(site.changes())) == (2, 1)
    site.ingest_in_batches_of(1, topic.records)
    assert [after[0] for _, _, after in site.changes()] == [1, 2, 3]


def test_the_ledger_and_the_erasure_key_are_their_owners_alone(empty_site):
    People(empty_site), empty_site.erase(7)
    files = (empty_site.root / ".coexist" / name for name in ("ledger.sqlite", "erasure.key"))
    assert [file.stat().st_mode & 0o777 for file in files] == [0o600, 0o600]
