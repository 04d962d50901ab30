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
from coexist_platform.project.permissions import protect
from coexist_platform.project.project import Project


class Ledger:
    """A project's ledger. Safe to share between threads."""

    def __init__(self, project: Project) -> None:
        protect(project)
        database = _open(project)
        self.conditions = Conditions(database)
        self.dead_letters = DeadLetters(database)
        self.notices = Notices(database)
        self.spending = Spending(database)
        self.audits = Audits(database)
        self.alerts = Alerts(database)
        self.decisions = Decisions(database)
        self.reconciliations = Reconciliations(database)
        self.rollups = Rollups(database)
        self.database = database
        self.suppressions = Suppressions(database, key := ErasureKey(project))
        self.erasures = Erasures(database, key)
        self.consumers = Consumers(database, project.state_folder / "run" / "consumers")


def _open(project: Project) -> Database:
    if settings := project.settings.ledger.database:
        from coexist_platform.ledger.postgresql import PostgresqlDatabase

        return PostgresqlDatabase(settings)
    return SqliteDatabase(project.state_folder / "ledger.sqlite")
