"""SQL over the register."""

import json
import os
import pty
import subprocess
from decimal import Decimal

import pytest

from coexist_platform import CoexistError, Register, UsageError
from coexist_platform.read.sql import views
from coexist_platform.table.hudi.table import HudiTable
from tests.support.events import array, decimal, semantic, unscaled
from tests.support.replica import moment
from tests.support.site import COEXIST, Site
from tests.support.tables import Tables

COLUMNS = {"customer": "int32", "amount": decimal(12, 2), "tags": array("string")}
COLUMNS |= {
    "at": semantic("int64", "time.MicroTimestamp"),
    "took": semantic("int64", "time.MicroTime"),
}


# DuckDB would take the second folder's name for a pattern, so those tables go through hudi-rs.
@pytest.fixture(params=["it's a=b", "blå [1]"])
def tables(tmp_path, request):
    tables = Tables(Site(tmp_path / request.param, on_disk=True))
    tables.add("customers", {"id": "string", "name": "string"}, ("7", "Kari"), ("8", "Ola"))
    rows = [(n, 7 + n % 2, unscaled(n * 10), ["a"], 10**6, 5) for n in range(1, 7)]
    tables.add("Orders", COLUMNS, *rows)
    return tables


def ask(tables, query, *parameters, **choices):
    answer = Register(tables.site.root).sql_batches(query, parameters, **choices).read_all()
    return list(zip(*(column.to_pylist() for column in answer.columns), strict=True))


def test_a_join_sees_the_last_commit_in_the_true_types(tables):
    then = moment()
    tables.topics["Orders"].delete(id=2), tables.topics["Orders"].columns.update(note="string")
    tables.send("Orders", 1, 7, unscaled(1), None, 0, 0, "new")
    tables.send("customers", "8", "Per")
    query = """SELECT name, sum(amount) FROM orders o JOIN customers c ON c.id = o.customer::TEXT
        GROUP BY 1 ORDER BY 1"""
    assert ask(tables, query) == [("Kari", Decimal("1.01")), ("Per", Decimal("0.80"))]
    assert ask(tables, query, as_of=then) == [("Kari", Decimal("1.20")), ("Ola", Decimal("0.90"))]
    [(tags, at, took, note)] = ask(
        tables, 'SELECT tags, "at", took, note FROM orders WHERE id = ?', 3
    )
    assert (tags, str(at), took.nanoseconds, note) == (["a"], "1970-01-01 00:00:01", 5000, None)
    assert ask(tables, "SELECT count(*), count(note) FROM orders WHERE customer IN (7, 9)") == [
        (3, 1)
    ]


def test_only_the_columns_and_the_key_that_are_asked_for_are_read(tables, monkeypatch):
    read, rows_as_of = [], views.rows_as_of

    def noting(stored, point, columns, keys):
        read.append(([column.name for column in columns], keys and keys.to_pylist()))
        return rows_as_of(stored, point, columns, keys)

    monkeypatch.setattr(views, "rows_as_of", noting)
    monkeypatch.setattr(HudiTable, "finds_keys", False)
    assert ask(tables, "SELECT customer FROM orders WHERE id = 3") == [(8,)]
    assert read == [(["id", "customer"], ["3"])]


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM orders",
        "COPY orders TO '{}/out.csv'",
        "SELECT 1; SELECT 2",
        "ATTACH '{}/out.db'",
        "SET enable_external_access = true",
        "INSTALL httpfs",
        "FROM read_text('{}/file.txt')",
        "FROM glob('{}/*')",
        "FROM '{}/file.txt'",
        "SELECT * FROM query('CREATE TABLE a (b int)')",
        "",
    ],
)
def test_a_query_only_reads_the_register(tmp_path, query):
    tables = Tables(Site(tmp_path / "project", on_disk=True))
    (tmp_path / "file.txt").write_text("secret")
    with pytest.raises(UsageError):
        ask(tables, query.format(tmp_path))
    assert not list(tmp_path.glob("out.*"))


def test_a_mistake_and_a_damaged_table_are_told_plainly(tables):
    site = tables.site
    assert "Did you mean `Orders`" in site.run("sql", "FROM ordrs", expect=2).stderr
    assert '"amont" not found' in site.run("sql", "SELECT amont FROM orders", expect=2).stderr
    next(site.store("Orders").table.path.glob("*.parquet")).unlink()
    with pytest.raises(CoexistError, match="It is missing"):
        ask(tables, "FROM orders")


def test_the_command_prints_each_format_and_records_the_read(tables):
    site, query = (
        tables.site,
        "SELECT id, id, amount, tags, took, '=1' AS text FROM orders WHERE id = 1;",
    )
    [line] = site.run("sql", query, "--json", "--consumer", "analyst").stdout.splitlines()
    assert [*json.loads(line).values()] == [1, 1, "0.10", ["a"], "00:00:00.000005", "=1"]
    assert site.run("sql", query, "--format", "csv").stdout.endswith(",'=1\n")
    assert site.run("sql", "SHOW TABLES").stdout.split() == ["name", "Orders", "customers"]
    assert "DECIMAL(12,2)" in site.run("sql", "DESCRIBE orders").stdout
    assert site.ctx.ledger.consumers.names("Orders") == ["analyst"]


def test_on_a_terminal_it_is_a_prompt_that_survives_a_mistake(tmp_path):
    (tables := Tables(Site(tmp_path / "project", on_disk=True))).add("items", "name", (1, "Kari"))
    ours, theirs = pty.openpty()
    os.write(ours, b"FROM nothing;\nSELECT upper(name)\nFROM items;\n\x04")
    done = subprocess.run(
        [*COEXIST, "sql"], cwd=tables.site.root, stdin=theirs, capture_output=True, text=True
    )
    os.close(ours), os.close(theirs)
    assert (done.returncode, "KARI" in done.stdout, "no table `nothing`" in done.stderr) == (
        0,
        True,
        True,
    )


def test_a_large_result_streams_and_spills_inside_the_project(tmp_path):
    (site := Site(tmp_path / "project")).resources("sql", sql={"memory": "100 MB"})
    batches = Register(site.root).sql_batches(
        "SELECT md5(n::TEXT) FROM range(3000000) t(n) ORDER BY 1"
    )
    first, spills = batches.read_next_batch(), site.root / ".coexist" / "spill"
    assert (len(first) < 10**6, any(spills.glob("*/*"))) == (True, True)
    assert (len(first) + sum(map(len, batches)), list(spills.iterdir())) == (3_000_000, [])
