"""How large a database's tables are, and how often they change, by its own bookkeeping."""

from typing import NamedTuple

import sqlalchemy as sa

from coexist_platform.sources.databases.catalogue import TableName
from coexist_platform.sources.databases.connection import SourceDatabase

# A partition counts towards the table that it is part of.
_POSTGRESQL = """
    SELECT n.nspname, root.relname, sum(greatest(c.reltuples, s.n_live_tup)),
        sum(coalesce(pg_relation_size(nullif(c.reltoastrelid, 0)), 0)),
        sum(s.n_tup_ins), sum(s.n_tup_upd), sum(s.n_tup_del),
        extract(epoch FROM clock_timestamp() - greatest(pg_postmaster_start_time(),
            (SELECT stats_reset FROM pg_stat_database WHERE datname = current_database())))
    FROM pg_stat_user_tables s JOIN pg_class c ON c.oid = s.relid AND c.relkind = 'r'
    JOIN pg_class root ON root.oid = coalesce(pg_partition_root(c.oid), c.oid)
    JOIN pg_namespace n ON n.oid = root.relnamespace GROUP BY 1, 2
"""
_MYSQL = """
    SELECT table_schema, table_name, table_rows FROM information_schema.tables
    WHERE table_type = 'BASE TABLE'
"""


class Statistics(NamedTuple):
    rows: int = 0
    large_value_bytes: int = 0
    inserts: int = 0
    updates: int = 0
    deletes: int = 0
    seconds: int | None = None
    """For how long at least those three have been counted. None where they are not."""


def read_statistics(database: SourceDatabase) -> dict[TableName, Statistics]:
    if not (query := {"postgresql": _POSTGRESQL, "mysql": _MYSQL}.get(database.kind)):
        return {}
    with database.reading() as connection:
        return {
            TableName(schema, name): Statistics(*(int(figure or 0) for figure in figures))
            for schema, name, *figures in connection.execute(sa.text(query))
        }
