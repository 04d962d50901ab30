"""An ERP and a CRM in SQLite, whose triggers log each change as Debezium would send it."""

import json
import sqlite3
from collections import Counter
from dataclasses import replace

from coexist_platform.core.signature import signed
from coexist_platform.ingest.catch_up import catch_up
from coexist_platform.migration.conflicts import shown_conflicts
from coexist_platform.migration.handover import hand_over
from coexist_platform.migration.write_back.running import WriteBack, targets
from coexist_platform.migration.write_back.status import keys_of, undelivered
from tests.support.systems import System

ERP = """
    CREATE TABLE items (
        id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT CHECK (name <> 'Refused'),
        phone VARCHAR(8), country TEXT
    );
    CREATE TABLE orders (
        id INTEGER PRIMARY KEY AUTOINCREMENT, item INT NOT NULL REFERENCES items, note TEXT
    );
"""
CRM = """
    CREATE TABLE items (
        no INTEGER PRIMARY KEY AUTOINCREMENT, erp_no INT, title TEXT, telephone TEXT, land INT
    );
    CREATE TABLE orders (
        no INTEGER PRIMARY KEY AUTOINCREMENT, erp_no INT, item INT REFERENCES items, note TEXT
    );
    INSERT INTO sqlite_sequence VALUES ('items', 500), ('orders', 700);
"""
ITEMS = {
    "own_key": ["no"],
    "columns": {"id": "erp_no", "name": "title", "phone": "telephone", "country": "land"},
    "codes": {"country": {47: "NO", 46: "SE", 358: "FI", 359: "FI"}},
}
ORDERS = {"own_key": ["no"], "columns": {"id": "erp_no"}, "references": {"item": "items"}}


class Database:
    def __init__(self, site, name, tables):
        self.name, self.systems = name, {}
        self.url = f"sqlite:///{site.root / name}.sqlite"
        self._connection = sqlite3.connect(site.root / f"{name}.sqlite", isolation_level=None)
        self._connection.executescript(tables + "CREATE TABLE log (tab, op, old, new);")
        listed = "SELECT name FROM sqlite_master WHERE type = 'table'"
        for table in {name for (name,) in self(listed)} - {"log", "sqlite_sequence"}:
            self._capture(table)

    def __call__(self, statement, *values):
        return self._connection.execute(statement, values).fetchall()

    def rows(self, table="items"):
        return self(f"SELECT * FROM {table} ORDER BY 1")

    def publish(self, most=-1):
        """Returns how many changes there were."""
        oldest = "FROM log ORDER BY rowid LIMIT ?"
        for table, op, *rows in (logged := self(f"SELECT * {oldest}", most)):
            old, new = (row and json.loads(row) for row in rows)
            topic = self.systems[table].topic
            topic.delete(**old) if op == "d" else topic.send(op, old, new)
        self(f"DELETE FROM log WHERE rowid IN (SELECT rowid {oldest})", most)
        return len(logged)

    def _capture(self, table):
        described = self("SELECT name, type FROM pragma_table_info(?)", table)
        columns = {name: "int32" if "INT" in type_ else "string" for name, type_ in described}
        system = self.systems[table] = System(self.name, columns, described[0][0], table=table)
        system.topic.name = f"{self.name}.main.{table}"
        old, new = (
            f"json_object({', '.join(f'{n!r}, {side}.{n}' for n in columns)})"
            for side in ("old", "new")
        )
        events = {"INSERT": f"'c', NULL, {new}", "UPDATE": f"'u', {old}, {new}"}
        for event, logged in (events | {"DELETE": f"'d', {old}, NULL"}).items():
            self(
                f"CREATE TRIGGER log_{event}_{table} AFTER {event} ON {table} "
                f"BEGIN INSERT INTO log VALUES ('{table}', {logged}); END"
            )


class TwoDatabases:
    def __init__(self, site, erp=ERP, crm=CRM):
        self.site, self.counts = site, Counter()
        self.erp, self.crm = Database(site, "erp", erp), Database(site, "crm", crm)
        self.limits()

    def limits(self, **limits):
        accounts = {one.name: {"database": {"url": one.url}} for one in (self.erp, self.crm)}
        sources = {name: its | {"write_back": its | limits} for name, its in accounts.items()}
        self.site.resources("databases", sources=sources)

    def declare(self, erp="sql", crm="sql", approved=True, **settings):
        """`erp` and `crm` are their forms of write-back."""
        parts = [{"process": "contact", "columns": ["phone"]}]
        tables = {"items": (ITEMS, {"process": "customers", "parts": parts} | settings)}
        tables["orders"] = (ORDERS, {"process": "sales"})
        for table, (mapping, own) in tables.items():
            sources = {
                name: {"topic": f"{name}.main.{table}"}
                | more
                | ({"write_back": form} if form else {})
                for name, more, form in (("erp", {}, erp), ("crm", mapping, crm))
            }
            self.file(table, key=["id"], sources=sources, **own)
        if approved:
            self.site.approve()
        return self

    def file(self, table, **settings):
        (self.site.root / "assets" / f"{table}.yaml").write_text(json.dumps(settings))

    @property
    def ctx(self):
        """Its Kafka is these topics."""
        systems = [one for database in (self.erp, self.crm) for one in database.systems.values()]
        ctx, extents = self.site.ctx, {one.topic.name: one.extent for one in systems}
        ctx.sources.look = lambda specs: {s.stream_name: extents.get(s.source.topic) for s in specs}
        ctx.sources.settings = ctx.project.source
        return replace(ctx)

    def ingest(self, *databases, most=None):
        """Returns how many changes the databases had. `most` limits them, by database."""
        databases, project = databases or (self.erp, self.crm), self.site.ctx.project
        published = sum(one.publish((most or {}).get(one, -1)) for one in databases)
        for database in databases:
            for name, spec in project.tables.items():
                if source := spec.topic_sources.get(database.name):
                    records = database.systems[source.relation[1]].topic.records
                    self.site.ingest(records, name, database.name)
            joined = (s for s in project.tables.values() if s.source.root and database is self.erp)
            for spec in joined:
                list(catch_up(self.ctx, [spec]))
        return published

    def deliver(self, **retried):
        ctx = self.ctx
        specs = targets(ctx, ctx.project.tables.values())
        again = {spec.write_back_name: retried.get(spec.name, ()) for spec in specs}
        for outcome in WriteBack(ctx).drain(specs, again).values():
            if outcome.error:
                raise outcome.error
            self.counts += outcome.counts

    def settle(self):
        """Returns how many rounds it took, and fails on a loop."""
        for number in range(8):
            if not self.ingest() and number:
                return number
            self.deliver()
        raise AssertionError("The changes go round and round.")

    def hand_over(self, *processes, to="crm"):
        for process in processes:
            hand_over(self.ctx, process, to, signed("Kari", "A test"), force=True)

    def target(self, source="erp", table="items"):
        return self.site.spec(table).through(source)

    def failures(self, source="erp", table="items"):
        ctx, spec = self.ctx, self.target(source, table)
        keys = keys_of(ctx, spec, held) if (held := undelivered(ctx, spec)) else {}
        return [(keys.get(one.sequence), one.cause) for one in held]

    def conflicts(self, table="items"):
        shown = shown_conflicts(self.site.store(table))
        return [(c.source, c.kind, c.key["id"], c.theirs, c.register) for c in shown]
