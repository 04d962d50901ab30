"""Compares the register with both databases, by readers that know nothing of the product."""

import time
from collections import Counter, defaultdict

import hudi
import pyarrow as pa
from deltalake import DeltaTable
from pyiceberg.table import StaticTable

from coexist_platform import CoexistError, Register
from coexist_platform.migration.conflicts import shown_conflicts
from coexist_platform.migration.write_back.status import write_back_statuses
from tests.chaos.world import WITH_VIEWS
from tests.support.engines import paths_holding
from tests.support.replica import listed

COLUMNS = {
    "customers": ["customer_id", "name", "phone", "email", "address", "country"],
    "orders": ["order_id", "customer_id", "status", "amount", "currency", "ordered_on"],
    "invoices": ["invoice_id", "customer_id", "issued_on"],
}
_OWN_KEYS = {"customers": ["account_id"], "orders": ["sale_id"], "invoices": []}
_ACCOUNT = "coalesce(erp_no::int, -account_id)"
_QUERIES = {
    "erp": {table: f"SELECT {', '.join(names)} FROM {table}" for table, names in COLUMNS.items()},
    "crm": {
        "customers": f"""SELECT {_ACCOUNT}, title, telephone, mail, street,
            CASE country WHEN 47 THEN 'NO' WHEN 46 THEN 'SE' END, account_id FROM accounts""",
        "orders": f"""SELECT coalesce(order_no, -sale_id), {_ACCOUNT},
            CASE stage WHEN 'O' THEN 'open' WHEN 'P' THEN 'picked' WHEN 'S' THEN 'shipped' END,
            total, currency, ordered_on, sale_id FROM sales JOIN accounts USING (account_id)""",
    },
}


class Wrong(Exception):
    pass


class Judge:
    def __init__(self, world):
        self.world = world
        self._replica = {table: {} for table in COLUMNS}
        self._sequences = dict.fromkeys(COLUMNS, -1)
        self._values = defaultdict(set)

    def note_values(self, customer, row):
        self._values[customer] |= {row["phone"], row["email"]}

    def follow(self):
        """Each change must start from the row that the one before it left."""
        for table, names in COLUMNS.items():
            reader, rows = Register(self.world.root).table(table), self._replica[table]
            names = [*names, *_OWN_KEYS[table]]
            with reader.changes(consumer="replica", images=True, columns=names) as changes:
                news = listed(changes)
            for change in news:
                old = rows.pop(key := change["key"][names[0]], None)
                if not self._follows(table, old, change):
                    raise Wrong(f"The feed of {table} has a gap or a repeat.")
                self._sequences[table] = change["sequence"]
                if row := change["after"]:
                    rows[key] = row
                    if table == "customers":
                        self.note_values(key, row)

    def _follows(self, table, old, change):
        op = "delete" if change["after"] is None else "update" if old else "insert"
        is_later = change["snapshot"] or change["sequence"] > self._sequences[table]
        return is_later and (change["erased"] or (change["before"], change["op"]) == (old, op))

    def require_refusal(self, table, damaged):
        try:
            Register(self.world.root).table(table).snapshot()
        except CoexistError as error:
            if damaged.name in str(error):
                return
        raise Wrong(f"A read of {table} was not refused for {damaged}.")

    def settle(self, *more):
        """With the company still, everything has to come right by itself."""
        found = []

        def is_right():
            time.sleep(0.5)
            try:
                found[:] = [problem for look in (self.differences, *more) for problem in look()]
            except CoexistError as error:
                found[:] = [str(error)]
            return not found

        if not self.world.awaited(is_right):
            raise Wrong(" ".join(found))

    def differences(self):
        self.follow()
        yield from self._compared("hudi-rs", self._by_hudi_rs)
        yield from self._compared("a read", self._by_product)
        yield from self._compared("the replica", lambda table: self._replica[table].values())
        ctx = self.world.ctx
        if any(shown_conflicts(ctx.store(spec)) for spec in ctx.project.tables.values()):
            yield "A conflict is open."
        if ctx.ledger.dead_letters.open_counts():
            yield "A record is dead-lettered."
        for one in (s for t in ctx.project.tables.values() for s in write_back_statuses(ctx, t)):
            if one.waiting or one.needs_attention:
                yield one.summary

    def differences_by_spark(self):
        def rows(table):
            frame = self.world.ctx.spark().read.format("hudi").load(self._path(table))
            return frame.toArrow().to_pylist()

        return list(self._compared("Spark", rows))

    def differences_in_views(self):
        """After a compaction of everything."""
        path = self._path(WITH_VIEWS)
        views = {
            "Iceberg": StaticTable.from_metadata(path).scan().to_arrow(),
            "Delta": DeltaTable(path).to_pyarrow_table(engine="datafusion"),
        }
        return [
            found
            for engine, rows in views.items()
            for found in self._compared(engine, lambda _, r=rows: r.to_pylist(), [WITH_VIEWS])
        ]

    def unfinished_erasures(self):
        for erasure in self.world.ctx.ledger.erasures.all():
            if erasure.receipt.is_pending:
                yield f"Erasure {erasure.id} is only {erasure.receipt.state}."

    def files_with(self, customers):
        """Kafka and the two databases keep them, as the receipts say."""
        values = [value for customer in customers for value in self._values[customer]]
        with self.world.ledger.connect() as ledger:
            ledger.execute("CHECKPOINT")
        state = self.world.root / ".coexist"
        folders = [self.world.disk.folder, self.world.ledger.server.folder / "data" / "base"]
        folders += [path for path in state.iterdir() if path.name not in ("kafka", "postgresql")]
        folders += [self.world.root / "commands.log"]
        return [str(path) for folder in folders for path in paths_holding(folder, *values)]

    def _compared(self, reader, read, tables=COLUMNS):
        for system, queries in _QUERIES.items():
            with self.world.stage.database.connect(system) as database:
                for table in (table for table in queries if table in tables):
                    names = COLUMNS[table] + _OWN_KEYS[table] * (system == "crm")
                    theirs = Counter(self._unerased(table, database.execute(queries[table])))
                    ours = Counter(tuple(map(row.get, names)) for row in read(table))
                    if theirs != ours:
                        lacks, has = (theirs - ours).total(), (ours - theirs).total()
                        yield f"{table} by {reader}: {lacks} only in {system}, {has} only here."

    def _unerased(self, table, rows):
        """Invoices are under a legal hold."""
        whose = COLUMNS[table].index("customer_id")
        return (row for row in rows if table == "invoices" or row[whose] not in self.world.erased)

    def _by_product(self, table):
        return Register(self.world.root).table(table).snapshot_batches().read_all().to_pylist()

    def _by_hudi_rs(self, table):
        try:
            return pa.Table.from_batches(hudi.HudiTable(self._path(table)).read()).to_pylist()
        except Exception:  # It has no commit yet, or a killed rebuild has moved it aside.
            return []

    def _path(self, table):
        return str(self.world.disk.folder / "register" / table)
