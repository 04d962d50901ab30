"""A register that one connector fills from a database, and a replica built from its feed."""

import pyarrow as pa
from ruamel.yaml import YAML

from coexist_platform.core.arrow import plain_values
from coexist_platform.core.values import to_json
from coexist_platform.migration.reconciliation.left_out import remove_rows_left_out
from coexist_platform.sources.debezium.connect import Connector
from tests.differential.statements import LAST_ID
from tests.support.site import Site

_JSON = "org.apache.kafka.connect.json.JsonConverter"
_DECISIONS = {"on_truncate": "apply", "on_infinity": "clamp"}


class Copy:
    """Its connector and tables are as proposed, but for the encoding and a few decisions."""

    def __init__(self, database, encoding, number, servers, folder, spark):
        self.database, self.name = database, f"{database.name}_{encoding}"
        self.site, self._servers = Site(folder / self.name, spark), servers
        _, self._connector = servers.propose(
            self.site, self.name, database.address, database.execute
        )
        settings = self._connector["config"]
        settings["database.server.id"] = str(100 + number)
        if encoding == "json":
            settings["topic.creation.default.partitions"] = "3"
            for side in ("key.converter", "value.converter"):
                settings |= {side: _JSON, f"{side}.replace.null.with.default": "false"}
        for table in database.schema.columns:
            spec = YAML().load(path := self.site.root / "assets" / f"{table}.yaml") | _DECISIONS
            spec |= (
                {"types": {"special": "string"}}
                if "special" in database.schema.columns[table]
                else {}
            )
            YAML().dump(spec, path)
        self.site.approve()
        self.replicas = {table: {} for table in database.schema.columns}

    def start(self):
        self._servers.ask_connect("POST", "", self._connector).raise_for_status()

    def stop(self):
        self._servers.ask_connect("DELETE", f"/{self.name}")

    def advance(self):
        failure = Connector(self._servers.source.connect, self.name).failure()
        assert "failed" not in (failure or ""), f"{self.name}: {failure}"
        self.site.catch_up()
        for table in self.replicas:
            self._remove_deleted(table)
            self._follow(table)

    def has_rows(self):
        return all(self.replicas.values())

    def has_last_rows(self):
        return all(any(key[0] == LAST_ID for key in rows) for rows in self.replicas.values())

    def differences(self):
        found = [f"{self.name}: {letter.cause}" for letter in self.site.letters()]
        for table, replica in self.replicas.items():
            wanted = self.database.rows(table)
            for what, rows in (("register", self.site.rows(table)), ("replica", replica.values())):
                found += (f"{self.name}, {table}, {what}: {one}" for one in compare(wanted, rows))
        return found

    def _remove_deleted(self, table):
        """As Dagster would. A connector that is killed early takes its snapshot again."""
        if self.site.store(table).checkpoint().has_rows_left_out:
            with (ctx := self.site.ctx).sources:
                remove_rows_left_out(ctx, self.site.spec(table), settle=1)

    def _follow(self, table):
        columns, rows = self.site.store(table).checkpoint().columns, self.replicas[table]
        if not columns:
            return
        with self.site.reader(table).changes(consumer="replica", images=True) as changes:
            feed = changes.to_batches().read_all()
            befores, afters = (_plain(feed[side], columns) for side in ("before", "after"))
            for before, after in zip(befores, afters, strict=True):
                old = rows.pop(_key(before or after), None)
                # A gap or a repeat in the feed would show here.
                assert (old and old["n"]) == (before and before["n"]), (
                    self.name,
                    table,
                    old,
                    before,
                )
                rows |= {_key(after): after} if after else {}


def compare(wanted, rows):
    """A column that the source has dropped stays in the register, and is not compared."""
    ours = {_key(row): {name.lower(): value for name, value in row.items()} for row in rows}
    theirs = {_key(row): row for row in wanted}
    yield from (f"{key} is missing" for key in theirs.keys() - ours.keys())
    yield from (f"{key} is extra" for key in ours.keys() - theirs.keys())
    for key in theirs.keys() & ours.keys():
        for name, value in theirs[key].items():
            if repr(found := ours[key].get(name)) != repr(value):
                yield f"{key} has {name} = {found!r:.60}, and not {value!r:.60}"


def _key(row):
    return row["id"], row.get("line")


def _plain(images, columns):
    rows = pa.Table.from_struct_array(images) if len(images) else pa.table({})
    shown = {
        column.name: [to_json(v, column.type) for v in plain_values(rows[column.name], column.type)]
        for column in columns
        if column.name in rows.column_names
    }
    listed = (dict(zip(shown, values, strict=True)) for values in zip(*shown.values(), strict=True))
    return [
        row if is_there else None
        for row, is_there in zip(listed, images.is_valid().to_pylist(), strict=True)
    ]
