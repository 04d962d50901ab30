"""A live PostgreSQL, through Debezium, Kafka and the registry."""

import json
from pathlib import Path

import pytest

from coexist_platform import Register
from coexist_platform.core.errors import TableStopped, UsageError
from coexist_platform.core.reporter import Reporter
from coexist_platform.demo.compare import compare
from coexist_platform.demo.dump.loading import load_dump
from coexist_platform.project.settings import DatabaseSettings
from coexist_platform.repair.backfill import backfill, can_backfill, due_backfills
from coexist_platform.sources.capture import SourceCapture
from coexist_platform.sources.databases.capture import slot_name
from coexist_platform.sources.databases.connection import SourceDatabase
from tests.support.captures import SHARED, needs_public_data
from tests.support.dagster import deployed
from tests.support.site import eventually

AWKWARD = Path(__file__).parents[1] / "data" / "awkward.sql"


def differences(site, database):
    project = site.ctx.project
    found = (compare(database, s.source.relation, project, s.name) for s in project.tables.values())
    return [comparison for comparison in found if not comparison.is_equal]


def settle(site, database):
    eventually(lambda: site.catch_up() or not differences(site, database))


@needs_public_data
def test_northwind_arrives_equal_from_its_proposals_alone(empty_site, servers, name):
    site, database = empty_site, servers.create_database(name)
    database.execute((SHARED / "northwind" / "northwind.sql").read_bytes())
    with (
        database,
        servers.as_proposed(site, name, servers.postgresql_address(name), database) as tables,
    ):
        assert {n: t["key"] for n, t in tables.items() if len(t["key"]) > 1} == {
            "customer_customer_demo": ["customer_id", "customer_type_id"],
            "employee_territories": ["employee_id", "territory_id"],
            "order_details": ["order_id", "product_id"],
        }
        assert {"contact_name", "address", "phone"} < {*tables["customers"]["personal_columns"]}
        assert {"last_name", "birth_date", "photo"} < {*tables["employees"]["personal_columns"]}
        assert site.spec("order_details").personal_data[0].through == "orders"
        assert [rule.blank for rule in site.spec("orders").personal_data] == [(), ("employee_id",)]
        settle(site, database)
        site.run("reconcile", "customer_demographics")
        database.execute("""
            UPDATE products SET unit_price = unit_price * 1.1 WHERE category_id = 1;
            UPDATE categories SET picture = '\\x00ff' WHERE category_id = 2;
            UPDATE employees SET hire_date = '2020-02-29', region = NULL WHERE employee_id < 4;
            DELETE FROM order_details WHERE order_id < 10260;
            DELETE FROM orders WHERE order_id < 10260;
            UPDATE order_details SET product_id = 1 WHERE (order_id, product_id) = (10260, 41);
            INSERT INTO customer_demographics VALUES ('ø', 'A table that was empty');
        """)
        settle(site, database)
        site.run("check")
    assert len(Register(site.root).table_names()) == 14


@pytest.mark.long
def test_an_awkward_database_keeps_working_and_stays_equal(empty_site, servers, name):
    site, database, remarks = empty_site, servers.create_database(name), []
    load_dump(AWKWARD, database, remarks.append)
    assert ["not_installed" in remark for remark in remarks] == [True]
    with database, servers.as_proposed(site, name, servers.postgresql_address(name), database):
        settle(site, database)
        database.execute("""
            UPDATE "Salg"."Kunder" SET land = NULL, gyldig_til = '-infinity';
            UPDATE "Salg"."Ordre Hode" SET "Dato" = '2027-01-01' WHERE "OrdreId" = 1;
            UPDATE "Salg"."Ordre Hode" SET "beløp" = 7;
            UPDATE arkiv.bilag SET tekst = 'b' WHERE linje_nr = 2;
            DELETE FROM arkiv.bilag WHERE bilag_nr = 3;
            INSERT INTO public.hendelser SELECT * FROM public.hendelser;
            INSERT INTO public.tom VALUES (1), (2);
            UPDATE public.tom SET id = 3 WHERE id = 2;
            UPDATE public.ting SET andel = 2;
        """)
        settle(site, database)
        told = json.loads(site.run("propose", "--watch", 0, "--json").stdout)
        changing = [t["table"] for t in told["tables"] if "key changes" in str(t["warnings"])]
        assert (changing, any(step["is_needed"] for step in told["sql"])) == (
            ["Ordre_Hode", "tom"],
            False,
        )
        site.run("resnapshot", "Ordre_Hode", "--timeout", 120)

        connector, file = (
            site.root / "resources" / "erp.connector.json",
            site.root / "assets" / "ting.yaml",
        )
        drafted, text = connector.read_text(), file.read_text()
        for edit, code in (
            (text.replace("key: [id]", "key: [nett]"), 0),
            ("kye: id", 2),
            (text, 0),
        ):
            file.write_text(edit)
            site.run("propose", "--watch", 0, expect=code)
            assert connector.read_text() == drafted

        servers.attach(site, connector={"name": name})
        from_topics = json.loads(site.run("propose", "--json").stdout)["tables"]
        assert [t["table"] for t in from_topics if t["columns"]] == list(site.ctx.project.tables)


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("CREATE TABLE t (n int);\nCOPY t FROM stdin;\n1\nsecret\n\\.\n", r":2: .* in row 2"),
        ("CREATE TABLE t (n nothing);", 'type "nothing" does not exist'),
        ("CREATE TABLE t (n int); COPY t FROM 'rows.csv';", "reaches outside the dump"),
        ("\\i rows.sql", "reads another file"),
        ("\\c a\nCREATE TABLE t ();\n\\c b\nCREATE TABLE u ();", ":4: .* a second database"),
    ],
)
def test_a_dump_that_cannot_be_loaded_whole_is_refused(servers, name, tmp_path, sql, words):
    (dump := tmp_path / "dump.sql").write_text(sql)
    with (
        servers.create_database(name) as database,
        pytest.raises(UsageError, match=words) as refusal,
    ):
        load_dump(dump, database, pytest.fail)
    assert "secret" not in str(refusal.value)


def test_the_comparison_sees_one_changed_value(site, servers, name, topic):
    site.ingest([topic.insert(id=1, name="a")])
    with servers.create_database(name) as database:
        database.execute("CREATE TABLE items AS SELECT 1 AS id, 'a' AS name")
        assert differences(site, database) == []
        for change in (
            "UPDATE items SET name = 'a '",
            "UPDATE items SET name = NULL",
            "DELETE FROM items",
        ):
            database.execute(change)
            assert len(differences(site, database)) == 1


@pytest.fixture
def erp(site, servers, name):
    with servers.create_database(name) as database:
        database.execute("""
            CREATE TABLE items (id int PRIMARY KEY, name text);
            ALTER TABLE items ALTER name SET STORAGE EXTERNAL;
            INSERT INTO items SELECT n, repeat('æøå', 2000) || n FROM generate_series(1, 5) n;
        """)
        settings = servers.postgresql_settings(name) | {"topic.creation.default.partitions": "3"}
        with servers.capturing(site.table(topic=f"{name}.public.items"), name, settings) as start:
            settle(site, database)
            yield database, start


def test_a_killed_connector_repeats_nothing(site, servers, erp):
    database, start_connector = erp
    database.execute("INSERT INTO items VALUES (6, 'a'); DELETE FROM items WHERE id = 6")
    database.execute("UPDATE items SET id = id + 10")
    settle(site, database)
    servers.kill_connect()
    start_connector()
    database.execute("INSERT INTO items VALUES (7, 'after the restart')")
    settle(site, database)
    assert len(site.changes()) == 5 + 2 + 10 + 1


@pytest.mark.long
def test_a_resnapshot_recovers_from_a_lost_topic(site, servers, erp, name):
    database, _ = erp
    topic, cluster = f"{name}.public.items", site.ctx.sources.cluster("erp")
    database.execute("DELETE FROM items WHERE id = 1; UPDATE items SET name = 'b' WHERE id = 2")
    eventually(lambda: sum(cluster.extent(topic).ends.values()) == 8)
    servers.delete_topic(topic)
    servers.create_topic(topic, 3)
    with pytest.raises(TableStopped, match="coexist resnapshot items"):
        site.catch_up()

    done = json.loads(site.run("resnapshot", "items", "--json", "--timeout", 120).stdout)
    assert (done["rows_sent"], done["rows_removed"]) == (4, 1)
    assert differences(site, database) == []
    assert [op for op, _, _ in site.changes()[5:]] == ["update", "delete"]

    database.execute("TRUNCATE items")
    eventually(lambda: sum(cluster.extent(topic).ends.values()) >= 5)
    site.table(topic=topic, on_truncate="ignore").catch_up()
    assert (
        json.loads(site.run("resnapshot", "items", "--json", "--timeout", 120).stdout)[
            "rows_removed"
        ]
        == 4
    )


@pytest.mark.long
def test_a_row_that_is_deleted_between_two_snapshots_is_removed_by_a_backfill(site, servers, name):
    def has(row):
        site.catch_up()
        return row in site.values()

    with servers.create_database(name) as erp:
        erp.execute("""
            CREATE TABLE items (id int PRIMARY KEY, name text);
            INSERT INTO items VALUES (1, 'a'), (2, 'b');
        """)
        settings = servers.postgresql_settings(name)
        site.table(topic=f"{name}.public.items")
        with servers.capturing(site, name, settings):
            eventually(lambda: has((2, "b")))
        erp.execute("DELETE FROM items WHERE id = 2; INSERT INTO items VALUES (3, 'c')")
        # Under another name it has no offsets, like one that was killed before it saved them.
        again = {"slot.name": f"{name}_again", "topic.prefix": name}
        with servers.capturing(site, f"{name}_again", settings | again):
            eventually(lambda: has((3, "c")))
            assert "without 1 row" in site.check("flowing").message
            database = servers.postgresql_address(name)
            servers.attach(site, connector={"name": f"{name}_again"}, database=database)
            with deployed(site, site.root / "dagster") as dagster:
                requests = dagster.tick("table_health").run_requests
                [request] = (one for one in requests if one.job_name == "backfill_tables")
                assert dagster.launch("backfill_tables", request).success
            assert (sorted(site.values()), site.check("flowing").passed) == (
                [(1, "a"), (3, "c")],
                True,
            )


@pytest.mark.long
def test_a_connector_of_ones_own_is_compared_with_the_files_and_backfills(site, servers, name):
    def backfilled(table):
        with (ctx := site.ctx).sources:
            [spec] = due_backfills(ctx, [site.spec(table)])
            eventually(lambda: can_backfill(ctx, spec, SourceCapture(ctx.sources, "erp")))
            backfill(ctx, spec, 120, Reporter())
            assert not any(due_backfills(ctx, [spec]))
        return sorted(site.values(table))

    lists = {"table.include.list": "public.items", "column.exclude.list": r"public\.items\.name"}
    with servers.create_database(name) as erp:
        erp.execute("""
            CREATE TABLE items (id int PRIMARY KEY, name text); INSERT INTO items VALUES (1, 'a');
            CREATE TABLE visits (id int); INSERT INTO visits VALUES (7), (7);
        """)
        settings = servers.postgresql_settings(name) | lists | {"read.only": "true"}
        site.table(topic=f"{name}.public.items", source={"exclude": ["name"]})
        with servers.capturing(site, name, settings):
            servers.attach(
                site, connector={"name": name}, database=servers.postgresql_address(name)
            )
            eventually(lambda: site.catch_up() or site.values() == [(1,)])
            assert site.check("captured").passed

            site.table(topic=f"{name}.public.items")
            site.table("visits", [], f"{name}.public.visits", append_only=True)
            assert "does not send name" in site.check("captured").message
            assert r"Add `public\.visits` to" in site.check("captured", "visits").message

            running = servers.ask_connect("GET", f"/{name}/config").json()
            del running["column.exclude.list"]
            running["table.include.list"] += ",public.visits"
            servers.ask_connect("PUT", f"/{name}/config", running).raise_for_status()
            assert backfilled("items") == [(1, "a")]
            assert backfilled("visits") == [(7,), (7,)]
            erp.execute("INSERT INTO visits VALUES (8)")
            eventually(lambda: site.catch_up() or len(site.values("visits")) == 3)
            site.run("resnapshot", "visits", "--timeout", 120)
            assert sorted(site.values("visits")) == [(7,), (7,), (8,)]
            assert site.check("captured", "visits").passed

            erp.execute("DROP TABLE visits")
            assert "coexist drop visits" in site.check("captured", "visits").message


def test_the_doctor_sees_a_live_connector_stop(site, servers, erp, name):
    assert "value.converter: A NULL" in site.run("doctor").stdout
    servers.ask_connect("PUT", f"/{name}/pause")
    eventually(lambda: "PAUSED" in servers.ask_connect("GET", f"/{name}/status").text)
    assert "It is paused" in site.run("doctor", expect=1).stdout


def test_a_second_database_of_a_server_is_drafted_a_slot_of_its_own(servers, name):
    def drafted(database):
        settings = DatabaseSettings(**servers.postgresql_address(database))
        return slot_name(SourceDatabase(settings), name)

    make = "SELECT pg_create_logical_replication_slot(%s, 'pgoutput')"
    servers.drop_idle_slots()
    with servers.create_database(name) as first, servers.create_database(f"{name}_b") as second:
        assert drafted(f"{name}_b") == name
        first.execute(make, [name])
        second.execute(make, [own := drafted(f"{name}_b")])
        assert drafted(name) == name != own
        first.execute("SELECT pg_drop_replication_slot(%s)", [name])
        assert drafted(f"{name}_b") == own
