"""Write-back to a real PostgreSQL under its drafted grants, and to a real topic."""

import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import psycopg
import pytest

from coexist_platform.core.schemas import SchemaId
from coexist_platform.migration.write_back import courier
from coexist_platform.migration.write_back.running import WriteBack, targets
from coexist_platform.migration.write_back.status import undelivered
from coexist_platform.sources.kafka.registry import Registry
from tests.support.site import Site, eventually
from tests.support.two_databases import TwoDatabases

TYPED = """
    amount numeric({}), at timestamptz, day date, ratio real, data bytea, tags text[],
    doc jsonb, ref uuid, ok boolean, code char(3)
"""
VALUES = (
    *(Decimal("1.25"), datetime(2026, 1, 2, 3, 4, 5, 6, UTC), date(2026, 1, 2), 0.1, b"\0\xff"),
    *(["a", None], '{"a": [1]}', "00000000-0000-0000-0000-000000000001", True, "ab"),
)
NAMES = "amount, at, day, ratio, data, tags, doc, ref, ok, code"


def test_postgresql_takes_each_type_under_the_drafted_grants(servers, tmp_path, name):
    site, address = Site(tmp_path, on_disk=True), servers.postgresql_address(name)
    servers.drop_idle_slots()
    with servers.create_database(name) as database:
        database.execute(f"""
            CREATE SCHEMA "Old ERP"; CREATE SCHEMA crm; CREATE ROLE {name} LOGIN PASSWORD 'writes';
            CREATE TABLE "Old ERP".items (
                id serial PRIMARY KEY, {TYPED.format("6, 2")}, secret text, CHECK (amount >= 0)
            );
            CREATE TABLE crm.items (no serial PRIMARY KEY, id int, {TYPED.format("8, 4")});
            ALTER TABLE "Old ERP".items REPLICA IDENTITY FULL;
            ALTER TABLE crm.items REPLICA IDENTITY FULL;
            INSERT INTO "Old ERP".items (secret) VALUES ('a'), ('b'), ('c'), ('d');
            INSERT INTO crm.items (id) VALUES (1), (2), (3), (4);
        """)
        with servers.capturing(site, name, servers.postgresql_settings(name)):
            writer = {"url": address["url"].replace("postgres@", f"{name}@"), "password": "writes"}
            servers.attach(
                site, connector={"name": name}, database=address, write_back={"database": writer}
            )
            erp = json.loads((site.root / "resources" / "erp.yaml").read_text())["sources"]["erp"]
            site.resources("crm", sources={"crm": erp})
            _declare(site, name)

            def settle(is_done):
                def look():
                    site.catch_up(), _deliver(site)
                    return is_done()

                eventually(look)

            settle(lambda: [row.get("no") for row in site.rows()] == [1, 2, 3, 4])
            site.run(
                "handover", "items", "--to", "crm", "--by", "Kari", "--force", "--reason", "A test"
            )
            _grant(site, database)
            marks = ", ".join(["%s"] * len(VALUES))
            database.execute(f"UPDATE crm.items SET ({NAMES}) = ({marks}) WHERE id = 1", VALUES)
            database.execute(f"INSERT INTO crm.items ({NAMES}) VALUES ({marks})", VALUES)
            database.execute("UPDATE crm.items SET amount = 1.255 WHERE id = 2")
            database.execute("UPDATE crm.items SET amount = -1 WHERE id = 3")
            database.execute("DELETE FROM crm.items WHERE id = 4")

            def rows(table):
                return database.execute(f"SELECT id, {NAMES} FROM {table} ORDER BY id").fetchall()

            settle(lambda: [row[0] for row in rows('"Old ERP".items')][:4] > [1, 2, 3, 4])
            one, _, _, five = rows('"Old ERP".items')
            assert one[1:] == five[1:] == rows("crm.items")[0][1:]
            assert [one.cause for one in undelivered(site.ctx, site.spec())] == [
                "The value for `amount` of Old ERP.items has more decimals than its column.",
                "The database refuses it (CheckViolation, items_amount_check).",
            ]

            # Each value has to be recognised as the one that was written.
            nulls = ", ".join(["NULL"] * len(VALUES))
            database.execute(f"UPDATE crm.items SET ({NAMES}) = ({nulls}) WHERE no IN (1, 5)")
            settle(lambda: all(v is None for row in rows('"Old ERP".items') for v in row[1:]))
            settle(lambda: not site.store().checkpoint().conflicts.open)
        with (
            psycopg.connect(writer["url"], password="writes") as narrow,
            pytest.raises(psycopg.errors.InsufficientPrivilege),
        ):
            narrow.execute('SELECT secret FROM "Old ERP".items')


def test_a_topic_gets_keyed_avro_once_even_after_a_kill(servers, tmp_path, name, monkeypatch):
    pair = TwoDatabases(site := Site(tmp_path)).declare()
    pair.erp("INSERT INTO items VALUES (1, 'Kari', '11', 'NO'), (2, 'Ola', '22', 'SE')")
    pair.settle(), pair.hand_over("contact"), pair.declare(erp={"topic": name})
    settings = json.loads((site.root / "resources" / "databases.yaml").read_text())["sources"]
    settings["erp"] = {
        "kafka": servers.source.kafka.model_dump(),
        "registry": servers.access["registry"],
    }
    site.resources("databases", sources=settings)
    servers.create_topic(name)
    for number, phone in ((1, "33"), (2, None), (1, "44")):
        pair.crm("UPDATE items SET telephone = ? WHERE erp_no = ?", phone, number)
    pair.ingest()
    with monkeypatch.context() as patch:
        patch.setattr(courier, "failpoint", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            pair.deliver()
    pair.deliver()

    def decoded(data):
        [schema] = Registry(servers.source.registry).fetch(
            SchemaId("id", str(int.from_bytes(data[1:5])))
        )
        return fastavro.schemaless_reader(io.BytesIO(data[5:]), json.loads(schema))

    with (sources := site.ctx.sources):
        cluster = sources.cluster("erp")
        records, _ = cluster.read(cluster.extent(name), {0: 0}, 10**6)
    sent = [(decoded(record.key)["key"], decoded(record.value)) for record in records]
    assert [
        (k, v["op"], v["key"]["id"], v["columns"], v["seen"]["phone"], v["values"]["phone"])
        for k, v in sent
    ] == [
        ("1", "update", 1, ["phone"], "11", "33"),
        ("2", "update", 2, ["phone"], "22", None),
        ("1", "update", 1, ["phone"], "33", "44"),
    ]


def _declare(site, name):
    erp = {"topic": f"{name}.Old_ERP.items", "table": "Old ERP.items", "write_back": "sql"}
    crm = {"topic": f"{name}.crm.items", "own_key": ["no"]}
    spec = {"key": ["id"], "sources": {"erp": erp, "crm": crm}}
    (site.root / "assets" / "items.yaml").write_text(json.dumps(spec))
    site.approve()


def _grant(site, database):
    site.run("propose", "items", "--source", "erp", "--watch", 0, "--apart")
    lines = (site.root / "resources" / "erp.sql").read_text().splitlines()
    database.execute("".join(line for line in lines if line.startswith("GRANT")))


def _deliver(site):
    ctx = site.ctx
    for outcome in WriteBack(ctx).drain(targets(ctx, [site.spec()])).values():
        assert outcome.error is None
