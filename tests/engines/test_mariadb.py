"""A live MariaDB, through Debezium."""

import getpass
import json
import os
import shutil
import subprocess

import pymysql
import pytest

from coexist_platform.embedded.ports import accepts, free_port
from coexist_platform.embedded.server import Server
from tests.support.site import eventually

MARIADBD = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")

pytestmark = pytest.mark.skipif(not MARIADBD, reason="MariaDB's server is not installed")


@pytest.fixture
def mariadb(tmp_path):
    server, port = Server(tmp_path, "mariadb", 0), free_port()
    place = ["--no-defaults", f"--user={getpass.getuser()}", f"--datadir={server.folder}"]
    install = ["mariadb-install-db", *place, "--auth-root-authentication-method=normal"]
    subprocess.run(install, check=True, capture_output=True)
    command = [MARIADBD, *place, f"--port={port}", "--bind-address=127.0.0.1", "--socket=socket"]
    command += ["--log-bin=binlog", "--binlog-format=ROW", "--server-id=1", "--sql-mode="]
    server.start(command, port, lambda: accepts(port))
    with pymysql.connect(host="127.0.0.1", port=port, user="root", autocommit=True) as connection:
        yield connection.cursor(), port
    server.stop()


def test_types_keys_and_schema_changes_arrive_from_the_binlog(empty_site, servers, name, mariadb):
    database, port = mariadb
    for statement in (
        "CREATE DATABASE erp CHARACTER SET utf8mb4",
        "USE erp",
        "SET time_zone = '+08:00'",
        """CREATE TABLE items (
            id bigint unsigned PRIMARY KEY, `beløp` decimal(65, 30), `Order No` int unsigned,
            zero date NOT NULL, maybe date, local datetime(6), instant timestamp(3) NULL,
            span time, flags bit(12), kind enum('a', 'ø'), data blob)""",
        """INSERT INTO items VALUES (18446744073709551615, 1e-30, 4294967295, '0000-00-00',
            '0000-00-00', '9999-12-31 23:59:59.999999', '2024-01-01 08:00:00.5', '-838:59:59',
            b'100000000001', 'ø', x'00ff')""",
    ):
        database.execute(statement)
    values = {
        "beloep": "0." + "0" * 29 + "1",
        "Order_No": 4294967295,
        "zero": "1970-01-01",
        "maybe": None,
        "local": "9999-12-31T23:59:59.999999",
        "instant": "2024-01-01T00:00:00.500000+00:00",
        "span": "-838:59:59",
        "flags": "AQg=",
        "kind": "ø",
        "data": "AP8=",
    }
    site, address = empty_site, {"url": f"mysql://root@127.0.0.1:{port}/erp"}

    def settle(rows):
        eventually(lambda: site.catch_up() or len(site.rows()) == len(rows))
        assert site.rows() == rows

    with servers.as_proposed(site, name, address, database):
        settle([{"id": "18446744073709551615"} | values])
        columns = "`beløp`, `Order No`, zero, maybe, local, instant, span, flags, kind, data"
        for statement in (
            f"INSERT INTO items SELECT 1, {columns} FROM items",
            "DELETE FROM items WHERE id > 1",
            "ALTER TABLE items ADD added int",
            "UPDATE items SET id = 2, added = 7",
            f"INSERT INTO items SELECT 3, {columns}, 8 FROM items",
        ):
            database.execute(statement)
        eventually(lambda: site.catch_up() or len(site.changes()) == 6)
        rows = [{"id": "2"} | values | {"added": 7}, {"id": "3"} | values | {"added": 8}]
        settle(rows)

        database.execute("SET sql_log_bin = 0")
        database.execute("DELETE FROM items WHERE id = 3")
        url = f"mariadb://root@127.0.0.1:{port}"
        servers.attach(site, connector={"name": name}, database={"url": url})
        [report] = json.loads(site.run("reconcile", "--settle", 0, "--json", expect=1).stdout)
        assert [(d["kind"], d["key"]) for d in report["differences"]] == [("extra", {"id": "3"})]
        assert report["unreadable"] == 0
        done = json.loads(site.run("resnapshot", "items", "--json", "--timeout", 120).stdout)
        assert (done["rows_removed"], site.rows()) == (1, rows[:1])
