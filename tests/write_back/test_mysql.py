"""A real MySQL and MariaDB as the target, under the drafted grants. SQLite stands for its log."""

import pytest

from coexist_platform.migration.write_back.grants import grant_steps
from coexist_platform.sources.databases.connection import SourceDatabase
from tests.support.mysql import MARIADBD, MYSQLD, running

TABLES = """
    CREATE DATABASE main; USE main; CREATE USER writer@'%' IDENTIFIED BY 'writes';
    CREATE TABLE items (
        id int AUTO_INCREMENT PRIMARY KEY, name text CHECK (name <> 'Refused'), phone double,
        country char(2)
    );
    CREATE TABLE orders (id int AUTO_INCREMENT PRIMARY KEY, item int, note text);
    INSERT INTO items VALUES (1, 'Kari', 11, 'NO'), (2, 'Ola', 22, 'SE')
"""
KINDS = [
    pytest.param(kind, marks=[pytest.mark.skipif(not found, reason="It is not installed."), *more])
    for kind, found, more in (("mariadb", MARIADBD, ()), ("mysql", MYSQLD, [pytest.mark.long]))
]


@pytest.mark.parametrize("kind", KINDS)
def test_it_updates_numbers_and_refuses(pair, kind, tmp_path):
    with running(kind, tmp_path / "server") as server, server.connect() as connection:
        database, reader = connection.cursor(), server.address("main")
        list(map(database.execute, TABLES.split(";")))
        writer = {"url": reader["url"].replace("erp@", "writer@"), "password": "writes"}
        crm = {"write_back": {"database": {"url": pair.crm.url}}}
        pair.site.resources(
            "databases",
            sources={"erp": {"database": reader, "write_back": {"database": writer}}, "crm": crm},
        )

        def grant():
            ctx = pair.ctx
            for step in grant_steps(ctx, "erp", SourceDatabase(ctx.sources.database("erp"))):
                list(map(database.execute, step.statements if step.is_needed else ()))

        grant()
        for phone in ("0.1", "0.2"):
            pair.crm("UPDATE items SET telephone = ? WHERE erp_no = 1", phone), pair.settle()
        pair.hand_over("customers"), grant()
        pair.crm("UPDATE items SET title = 'Refused' WHERE erp_no = 2")
        pair.crm("INSERT INTO items VALUES (600, NULL, 'Per', '66', 47)"), pair.settle()
        database.execute("SELECT * FROM items ORDER BY id")
        *old, (number, *new) = database.fetchall()
        assert (old, new) == ([(1, "Kari", 0.2, "NO"), (2, "Ola", 22, "SE")], ["Per", 66, "NO"])
        assert (pair.crm.rows()[-1][1], pair.conflicts()) == (number, [])
        assert [key for key, _ in pair.failures()] == ["2"]
