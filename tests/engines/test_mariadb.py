"""A live MariaDB, through Debezium."""

import json

import pytest

from tests.support.mysql import MARIADBD, running
from tests.support.site import eventually

pytestmark = pytest.mark.skipif(not MARIADBD, reason="MariaDB's server is not installed")


@pytest.fixture
def mariadb(tmp_path):
    with running("mariadb", tmp_path) as server, server.connect() as connection:
        yield connection.cursor(), server


@pytest.mark.long
def test_types_keys_and_schema_changes_arrive_from_the_binlog(empty_site, servers, name, mariadb):
    database, server = mariadb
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
    site, address = empty_site, server.address("erp")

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
        url = f"mariadb://erp@127.0.0.1:{server.port}"
        servers.attach(site, connector={"name": name}, database=address | {"url": url})
        [report] = json.loads(site.run("reconcile", "--settle", 0, "--json", expect=1).stdout)
        assert [(d["kind"], d["key"]) for d in report["differences"]] == [("extra", {"id": "3"})]
        assert report["unreadable"] == 0
        done = json.loads(site.run("resnapshot", "items", "--json", "--timeout", 120).stdout)
        assert (done["rows_removed"], site.rows()) == (1, rows[:1])

        assert site.check("connector_settings").passed
        for setting, unsafe, safe in (
            ("binlog_row_image", "MINIMAL", "FULL"),
            ("log_bin_compress", "ON", "OFF"),
        ):
            database.execute(f"SET GLOBAL {setting} = {unsafe}")
            result, remedy = site.check("connector_settings"), f"SET GLOBAL {setting} = '{safe}'"
            assert (result.passed, remedy in result.message) == (False, True)
            database.execute(remedy)
        assert site.check("connector_settings").passed
