"""PostgreSQL's replication slots, and how much log each keeps on the database's disk."""

import re
from typing import NamedTuple

from coexist_platform.core.errors import Outage
from coexist_platform.project.settings import DatabaseSettings

_QUERY = """
    SELECT slot_name, active, wal_status IN ('unreserved', 'lost'), coalesce(pg_wal_lsn_diff(
        CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END,
        restart_lsn), 0)::bigint,
        safe_wal_size,
        pg_database_size(database) + pg_size_bytes(current_setting('max_wal_size'))
    FROM pg_replication_slots WHERE database = current_database() ORDER BY 4 DESC
"""


class ReplicationSlot(NamedTuple):
    name: str
    is_active: bool
    is_overrun: bool | None
    retained: int
    room: int | None
    """How much more it may keep, if the server caps that."""
    usual_size: int
    """The database's size, and that of the log between two checkpoints."""


def replication_slots(database: DatabaseSettings) -> list[ReplicationSlot]:
    """The database's logical slots, largest first. Any role may ask."""
    import psycopg

    url = re.sub(r"\+\w+://", "://", database.url, count=1)  # Without SQLAlchemy's driver.
    try:
        with psycopg.connect(
            url, password=database.plain_password, connect_timeout=5
        ) as connection:
            return [ReplicationSlot(*row) for row in connection.execute(_QUERY)]
    except psycopg.Error as error:
        cause = f"Its replication slots cannot be read ({type(error).__name__})."
        remedy = "Check that it runs, and the source's `database` in resources/."
        raise Outage(database.url, cause, remedy) from None
