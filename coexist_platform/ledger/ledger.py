from coexist_platform.ledger.conditions import Conditions
from coexist_platform.ledger.database import Database
from coexist_platform.ledger.dead_letters import DeadLetters
from coexist_platform.ledger.notices import Notices
from coexist_platform.model.project import Project


class Ledger:
    """A project's ledger. Safe to share between threads."""

    def __init__(self, project: Project) -> None:
        database = Database(project.state_folder)
        self.conditions = Conditions(database)
        self.dead_letters = DeadLetters(database)
        self.notices = Notices(database)
