from functools import partial

import sqlalchemy as sa

from coexist_platform.ledger import schema
from coexist_platform.ledger.alerts import Alerts
from coexist_platform.ledger.audits import Audits
from coexist_platform.ledger.conditions import Conditions
from coexist_platform.ledger.consumers import Consumers
from coexist_platform.ledger.database import Database
from coexist_platform.ledger.dead_letters import DeadLetters
from coexist_platform.ledger.decisions import Decisions
from coexist_platform.ledger.erasure_key import ErasureKey
from coexist_platform.ledger.erasures import Erasures
from coexist_platform.ledger.notices import Notices
from coexist_platform.ledger.reconciliations import Reconciliations
from coexist_platform.ledger.rollups import Rollups
from coexist_platform.ledger.spending import Spending
from coexist_platform.ledger.sqlite import SqliteDatabase
from coexist_platform.ledger.suppressions import Suppressions
from coexist_platform.ledger.write_backs import WriteBacks
from coexist_platform.project.clock import trusted_now
from coexist_platform.project.permissions import protect
from coexist_platform.project.project import Project


class Ledger:
    """A project's ledger. Safe to share between threads."""

    def __init__(self, project: Project) -> None:
        protect(project)
        database, now = _open(project), partial(trusted_now, project)
        self.conditions = Conditions(database)
        self.dead_letters = DeadLetters(database)
        self.notices = Notices(database)
        self.spending = Spending(database)
        self.audits = Audits(database)
        self.alerts = Alerts(database, now)
        self.decisions = Decisions(database)
        self.reconciliations = Reconciliations(database)
        self.rollups = Rollups(database, now)
        self.write_backs = WriteBacks(database, now)
        self.database = database
        self.suppressions = Suppressions(database, key := ErasureKey(project))
        self.erasures = Erasures(database, key)
        self.consumers = Consumers(database, project.state_folder / "run" / "consumers")

    def forget(self, table: str) -> None:
        """For a dropped table. What records the past stays: reads, deliveries and so on."""
        s = schema
        letters = sa.select(s.dead_letters.c.id).filter_by(table_name=table)
        streams = s.conditions.c.table_name.startswith(f"{table}@", autoescape=True)
        with self.database.transaction() as connection:
            connection.execute(s.replays.delete().where(s.replays.c.letter.in_(letters)))
            connection.execute(s.conditions.delete().where(streams))
            connection.execute(s.check_states.delete().filter_by(subject=table))
            connection.execute(s.reads.update().filter_by(table_name=table).values(awaits=None))
            for one in s.metadata.tables.values():
                if "table_name" in one.c and one not in (s.reads, s.erasure_files, s.deliveries):
                    connection.execute(one.delete().filter_by(table_name=table))
        self.database.wipe()


def _open(project: Project) -> Database:
    if settings := project.settings.ledger.database:
        from coexist_platform.ledger.postgresql import PostgresqlDatabase

        return PostgresqlDatabase(settings)
    return SqliteDatabase(project.state_folder / "ledger.sqlite")
