"""A database's own settings that keep values out of its log, or keep Debezium from reading it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from coexist_platform.sources.databases.catalogue import TableName
from coexist_platform.sources.databases.connection import SourceDatabase

_BINLOG = {
    "binlog_format": ("ROW", "The log has to hold rows, and not statements."),
    "binlog_row_image": ("FULL", "The log has to hold whole rows."),
    "binlog_row_value_options": ("", "Debezium skips an update that logs part of a JSON value."),
    "binlog_transaction_compression": ("OFF", "A compressed transaction has one position."),
    "log_bin_compress": ("OFF", "Debezium cannot read a compressed log."),
    "binlog_legacy_event_pos": ("ON", "Without this, a transaction's events have no positions."),
}
"""Each one's safe value. A server has only some of them."""
_SUPPLEMENTAL = """
    SELECT (SELECT count(*) FROM v$database WHERE supplemental_log_data_all = 'YES') + count(*)
    FROM all_log_groups
    WHERE owner = :owner AND table_name = :name AND log_group_type = 'ALL COLUMN LOGGING'
"""


class LogFault(NamedTuple):
    why: str
    statement: str


def server_faults(database: SourceDatabase) -> list[LogFault]:
    if database.kind != "mysql":
        return []
    with database.reading() as connection:
        query = sa.text("SHOW GLOBAL VARIABLES WHERE Variable_name IN :names")
        query = query.bindparams(sa.bindparam("names", list(_BINLOG), expanding=True))
        variables = {row[0]: row[1] for row in connection.execute(query)}
    return list(binlog_faults(variables))


def binlog_faults(variables: Mapping[str, str]) -> Iterator[LogFault]:
    for name, (safe, why) in _BINLOG.items():
        if variables.get(name, safe).upper() != safe:
            yield LogFault(why, f"SET GLOBAL {name} = '{safe}'")


def supplemental_faults(database: SourceDatabase, table: TableName) -> list[LogFault]:
    """For Oracle."""
    with database.reading() as connection:
        if connection.scalar(sa.text(_SUPPLEMENTAL), {"owner": table.schema, "name": table.name}):
            return []
    name = ".".join(map(database.engine.dialect.identifier_preparer.quote_identifier, table))
    statement = f"ALTER TABLE {name} ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS"
    return [LogFault("Oracle logs only the columns that change.", statement)]
