"""Compares the table files with what a source's database and connector really capture."""

from collections.abc import Iterator
from functools import cached_property

from coexist_platform.core.checkpoint import Stream
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.connections import Sources
from coexist_platform.sources.databases.capture import published_tables, setup_steps
from coexist_platform.sources.databases.catalogue import TableName, table_names
from coexist_platform.sources.databases.connection import SourceDatabase
from coexist_platform.sources.debezium import filters


class SourceCapture:
    """Asks each server once."""

    def __init__(self, sources: Sources, source: str, *, has_kafka: bool = True) -> None:
        self._project, self._source = sources.project, source
        self.connector = sources.connector(source) if has_kafka else None
        self.settings = self.connector.settings() if self.connector else {}
        database = sources.database(source)
        self.database = SourceDatabase(database) if database else None
        self.tables = {str(t): t for t in table_names(self.database)} if self.database else {}

    @cached_property
    def is_down(self) -> bool:
        return bool(self.connector and self.connector.failure())

    def gaps(self, spec: TableSpec, stream: Stream) -> Iterator[str]:
        """Each with its remedy."""
        is_owed = stream.backfill == "due" or stream.readmitted(spec.source.exclude)
        if is_owed and spec.append_only:
            yield (
                "It may lack older values, or have a row twice, and has no key to mend that by. "
                f"Run `coexist resnapshot {spec.name}` while the source inserts no rows."
            )
        for name in self._collections(spec, stream):
            table = self.tables.get(name)
            if self.database and not table and name.lower() not in map(str.lower, self.tables):
                yield (
                    f"The database has no table {name}. If it is gone for good, run "
                    f"`coexist drop {spec.name}`."
                )
                continue
            yield from self._unpublished(table) if table else ()
            if self.connector:
                yield from self._filtered(spec, name, self.connector.name)
                yield from self._withheld(spec, name, self.connector.name) if is_owed else ()

    def _collections(self, spec: TableSpec, stream: Stream) -> list[str]:
        """A router hides the tables' names, until their changes show them."""
        if not any("Router" in value for n, value in self.settings.items() if n.endswith(".type")):
            return [".".join(filter(None, spec.source.relation))]
        known = (name.partition("/") for name in stream.physical_tables)
        ours = (name for server, _, name in known if server == self.settings.get("topic.prefix"))
        return [".".join(name.split(".")[-2:]) for name in ours]

    def _unpublished(self, table: TableName) -> Iterator[str]:
        if self.database and self._published is not None and table not in self._published:
            steps = setup_steps(self.database, [table], self._publication)
            statements = (" ".join(s.split()) for k in steps if k.is_needed for s in k.statements)
            sql = "; ".join(statements)
            yield f"The database does not publish {table}. Have its administrator run: {sql};"

    @property
    def _publication(self) -> str:
        return self.settings.get("publication.name", "dbz_publication")

    @cached_property
    def _published(self) -> set[TableName] | None:
        """None unless a person has to keep the publication."""
        if not (self.database and self.database.kind == "postgresql"):
            return None
        is_theirs = self.settings.get("publication.autocreate.mode") == "disabled"
        published = published_tables(self.database, self._publication)
        is_used = self.settings.get("plugin.name") == "pgoutput"
        return published if is_used and (published or is_theirs) else None

    def _filtered(self, spec: TableSpec, table: str, connector: str) -> Iterator[str]:
        is_ours = not self._project.source(self._source).kafka
        applying = " `coexist up` does that while it runs." * is_ours
        if not filters.sends_table(self.settings, table):
            change = self._change("table", [table], is_wanted=True)
            yield f"The connector {connector} does not capture {table}. {change}{applying}"
            return
        readers = (t.sources.get(self._source) for t in self._project.tables.values())
        same = (
            (s for s in readers if s and s.topic == spec.source.topic)
            if spec.source.exclude
            else ()
        )
        excluded = next(iter(filters.wanted_by(same).values()), [])
        if sent := [name for name in excluded if filters.sends_column(self.settings, table, name)]:
            change = self._change("column", [f"{table}.{name}" for name in sent], is_wanted=False)
            cause = f"The connector {connector} sends {', '.join(sent)} to Kafka, though excluded."
            yield f"{cause} {change}{applying}"

    def _withheld(self, spec: TableSpec, table: str, connector: str) -> Iterator[str]:
        """A backfill would bring no values for these columns."""
        excluded = map(str.lower, spec.source.exclude)
        if names := sorted(filters.skipped_columns(self.settings, table).difference(excluded)):
            change = self._change("column", [f"{table}.{name}" for name in names], is_wanted=True)
            yield f"The connector {connector} does not send {', '.join(names)}. {change}"

    def _change(self, kind: str, names: list[str], *, is_wanted: bool) -> str:
        listed = ",".join(map(filters.pattern, names))
        own, other = ("include", "exclude") if is_wanted else ("exclude", "include")
        if self.settings.get(f"{kind}.{other}.list"):
            return f"Change its `{kind}.{other}.list` so that `{listed}` does not match."
        return f"Add `{listed}` to its `{kind}.{own}.list`."
