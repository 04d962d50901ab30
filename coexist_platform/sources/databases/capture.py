"""How far a database is set up for Debezium, and the SQL that does the rest."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import sqlalchemy as sa

from coexist_platform.core.errors import Outage
from coexist_platform.sources.databases.catalogue import TableName
from coexist_platform.sources.databases.connection import SourceDatabase
from coexist_platform.sources.databases.log_settings import server_faults

_TABLES = """
    SELECT n.nspname AS schema, c.relname AS name, c.relispartition AS is_partition,
        rn.nspname AS root_schema, root.relname AS root_name, c.relkind = 'r' AS has_rows,
        c.relpersistence = 'u' AS is_unlogged, c.relrowsecurity AS hides_rows,
        c.relreplident = 'f' AS logs_rows,
        c.relkind = 'r' AND c.relhassubclass AS is_inherited,
        has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AS is_open,
        c.relreplident = 'f' OR c.relreplident = 'd' AND EXISTS (
            SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate
        ) AS names_its_rows,
        c.relreplident <> 'f' AND EXISTS (
            SELECT FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
            WHERE attrelid = c.oid AND attstorage IN ('x', 'e') AND NOT attisdropped
                AND t.typcategory IN ('A', 'V', 'G') AND t.typname NOT IN (
                    '_text', '_varchar', '_bpchar', '_json', '_jsonb', '_bytea',
                    '_int4', '_int8', '_date', '_uuid'
                )
        ) AS lacks_placeholder
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_class root ON root.oid = coalesce(pg_partition_root(c.oid), c.oid)
    JOIN pg_namespace rn ON rn.oid = root.relnamespace
    WHERE c.relkind IN ('r', 'p') AND n.nspname !~ '^pg_|^information_schema$' ORDER BY 1, 2
"""
_SERVER = """
    SELECT current_setting('wal_level') = 'logical', rolsuper OR rolreplication,
        current_setting('max_slot_wal_keep_size') <> '-1', current_user,
        EXISTS (SELECT FROM pg_publication WHERE pubname = :name)
    FROM pg_roles WHERE rolname = current_user
"""
_PUBLISHED = "SELECT schemaname, tablename FROM pg_publication_tables WHERE pubname = :name"
_BINLOG = "SELECT @@log_bin, current_user()"
_ARRAYS = """
    SELECT n.nspname, c.relname, a.attname, a.attndims FROM pg_attribute a
    JOIN pg_type t ON t.oid = a.atttypid JOIN pg_class c ON c.oid = a.attrelid
    JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE t.typcategory = 'A' AND c.relkind IN ('r', 'p') AND NOT a.attisdropped
"""
_NUMERIC_DOMAINS = """
    SELECT typname FROM pg_type
    WHERE typbasetype IN ('numeric'::regtype, 'money'::regtype) ORDER BY 1
"""
_NO_IDENTITY = "These log no primary key. Once published, they refuse updates unless they log rows."
_NO_PLACEHOLDER = "These have a column whose large values Debezium fails on, unless each is logged."
_NO_OLD_ROWS = "Another system has these rows too, so each update has to show what it changed."


@dataclass(frozen=True)
class Traits:
    """What PostgreSQL alone has to tell of its tables."""

    partitions: frozenset[TableName] = frozenset()
    unlogged: frozenset[TableName] = frozenset()
    closed: frozenset[TableName] = frozenset()
    hiding_rows: frozenset[TableName] = frozenset()
    inherited: frozenset[TableName] = frozenset()
    without_identity: Mapping[TableName, Sequence[TableName]] = field(default_factory=dict)
    """For each table, those of its parts whose log does not say which row was changed."""
    without_placeholder: Mapping[TableName, Sequence[TableName]] = field(default_factory=dict)
    """And those with a column for which Debezium has no way to say "unchanged"."""
    without_old_rows: Mapping[TableName, Sequence[TableName]] = field(default_factory=dict)
    """And the rest of those whose log does not say what a row was before."""
    arrays: Mapping[tuple[TableName, str], int] = field(default_factory=dict)
    """How many dimensions each was declared with, which PostgreSQL does not enforce."""
    numeric_domains: Sequence[str] = ()


@dataclass(frozen=True)
class Step:
    why: str
    statements: Sequence[str]
    is_needed: bool = True


def read_traits(database: SourceDatabase) -> Traits:
    if database.kind != "postgresql":
        return Traits()
    with database.reading() as connection:
        rows = {TableName(r.schema, r.name): r for r in connection.execute(sa.text(_TABLES))}
        arrays = {(TableName(*r[:2]), r[2]): r[3] for r in connection.execute(sa.text(_ARRAYS))}
        domains = list(connection.scalars(sa.text(_NUMERIC_DOMAINS)))
    without_identity, without_placeholder, without_old_rows = (
        defaultdict[TableName, list[TableName]](list) for _ in range(3)
    )
    for table, row in rows.items():
        if not row.logs_rows:
            parts = without_placeholder if row.lacks_placeholder else without_old_rows
            parts = parts if row.names_its_rows else without_identity
            parts[TableName(row.root_schema, row.root_name)].append(table)
    return Traits(
        frozenset(table for table, row in rows.items() if row.is_partition),
        frozenset(table for table, row in rows.items() if row.is_unlogged),
        frozenset(table for table, row in rows.items() if not row.is_open),
        frozenset(table for table, row in rows.items() if row.hides_rows),
        frozenset(table for table, row in rows.items() if row.is_inherited),
        without_identity,
        without_placeholder,
        without_old_rows,
        arrays,
        domains,
    )


def setup_steps(
    database: SourceDatabase,
    tables: Sequence[TableName],
    name: str,
    shared: Sequence[TableName] = (),
) -> list[Step]:
    """What is left to do before these tables can be captured, under a publication of this name.

    The `shared` ones go to a register table that has another source too.
    """
    if database.kind == "postgresql":
        return list(_for_postgresql(database, tables, name, shared))
    return list(_for_mysql(database)) if database.kind == "mysql" else []


def published_tables(database: SourceDatabase, name: str) -> set[TableName]:
    with database.reading() as connection:
        return {TableName(*row) for row in connection.execute(sa.text(_PUBLISHED), {"name": name})}


def slot_name(database: SourceDatabase, usual: str) -> str:
    """A slot's name is the whole server's, so another of its databases may have the usual one."""
    listed = "SELECT slot_name, database = current_database() FROM pg_replication_slots"
    with database.reading() as connection:
        is_here = {name: bool(here) for name, here in connection.exec_driver_sql(listed)}
        number = connection.exec_driver_sql(
            "SELECT oid FROM pg_database WHERE datname = current_database()"
        ).scalar()
    own = f"{usual}_{number}"
    return usual if is_here.get(usual, own not in is_here) else own


def wake_connector(database: SourceDatabase) -> None:
    """Debezium goes on with a snapshot only when it sees a transaction. This one changes no row."""
    with suppress(Outage), database.reading() as connection:
        if database.kind == "postgresql":
            connection.exec_driver_sql("SELECT pg_logical_emit_message(true, 'coexist', '')")
            connection.commit()


def quoted(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def _for_postgresql(
    database: SourceDatabase, tables: Sequence[TableName], name: str, shared: Sequence[TableName]
) -> Iterator[Step]:
    traits = read_traits(database)
    with database.reading() as connection:
        server = connection.execute(sa.text(_SERVER), {"name": name}).one()
    published = published_tables(database, name)
    is_logical, can_replicate, is_capped, user, has_publication = server
    if not is_logical:
        why = "The log has to hold each change. Restart the server afterwards."
        yield Step(why, ["ALTER SYSTEM SET wal_level = logical"])
    if not can_replicate:
        yield Step("The connector reads the log.", [f"ALTER ROLE {quoted(user)} REPLICATION"])
    for why, chosen, lacking in (
        (_NO_IDENTITY, tables, traits.without_identity),
        (_NO_PLACEHOLDER, tables, traits.without_placeholder),
        (_NO_OLD_ROWS, shared, traits.without_old_rows),
    ):
        if parts := [part for table in chosen for part in lacking.get(table, ())]:
            yield Step(why, [f"ALTER TABLE {quoted(*p)} REPLICA IDENTITY FULL" for p in parts])
    if tables and not published >= set(tables):
        listed = ",\n".join(f"    ONLY {quoted(*t)}" for t in tables if t not in published)
        yield Step(
            "Only these tables' changes leave the database.",
            [
                f"ALTER PUBLICATION {quoted(name)} ADD TABLE\n{listed}"
                if has_publication
                else f"CREATE PUBLICATION {quoted(name)} FOR TABLE\n{listed}\n"
                "WITH (publish_via_partition_root = true)"
            ],
        )
    if not is_capped:
        why = "A stopped connector can fill the disk. Past this cap, resnapshot instead."
        capping = ["ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'", "SELECT pg_reload_conf()"]
        yield Step(why, capping, is_needed=False)


def _for_mysql(database: SourceDatabase) -> Iterator[Step]:
    with database.reading() as connection:
        is_logging, account = connection.exec_driver_sql(_BINLOG).one()
        grants = " ".join(connection.exec_driver_sql("SHOW GRANTS").scalars())
    if not is_logging:
        yield Step("Start the server with `log_bin` and a `server_id`.", [])
    for why, statement in server_faults(database):
        yield Step(f"{why} Put this in the server's settings file too.", [statement])
    if "REPLICATION SLAVE" not in grants and "ALL PRIVILEGES ON *.*" not in grants:
        user = "@".join(f"`{part.replace('`', '``')}`" for part in account.rpartition("@")[::2])
        rights = "RELOAD, SHOW DATABASES, LOCK TABLES, REPLICATION SLAVE, REPLICATION CLIENT"
        yield Step("The connector reads the log.", [f"GRANT {rights} ON *.* TO {user}"])
