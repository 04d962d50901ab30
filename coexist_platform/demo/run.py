"""The demo: a project, its servers, and an ERP that keeps writing."""

import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import psycopg
from psycopg import sql

from coexist_platform.core.errors import UsageError
from coexist_platform.core.reporter import Reporter
from coexist_platform.demo.background import in_background
from coexist_platform.demo.compare import Comparison, compare
from coexist_platform.demo.erasure import erased_rows
from coexist_platform.demo.wholesaler import Wholesaler
from coexist_platform.embedded.ports import HOST
from coexist_platform.embedded.postgresql import USER, PostgreSQL
from coexist_platform.project.loader import load_project, yaml_files
from coexist_platform.project.project import Project
from coexist_platform.project.scaffold import create_project
from coexist_platform.project.settings import ConnectorSettings, SourceSettings
from coexist_platform.running.stack import Stack, open_stack

SOURCE = DATABASE = "erp"

_TRANSACTIONS_PER_SECOND = 5
_TIMEOUT = 180


def demo_project(root: Path) -> Project:
    """Fill an empty folder with the demo's files. A real project is never written to."""
    wanted, present = yaml_files(_demo_assets()), yaml_files(root / "assets")
    if not present and not yaml_files(root / "resources"):
        create_project(root, examples=False)
        for file in (*wanted, *_demo_assets().glob("*.py"), *_demo_assets().glob("*.jsonl")):
            shutil.copyfile(file, root / "assets" / file.name)
    project = load_project(root)
    if not {file.stem for file in wanted} <= set(project.names) or project.source(SOURCE).kafka:
        cause = "This project is not the demo's, and the demo would write made-up rows into it."
        raise UsageError(str(root), cause, "Run it in an empty folder, or pass --project DIR.")
    project.select([file.stem for file in wanted])
    return project


def _demo_assets() -> Path:
    installed = Path(__file__).parent / "assets"
    return installed if installed.is_dir() else Path(__file__).parents[2] / "assets"


class Demo:
    def __init__(
        self,
        stack: Stack,
        database: PostgreSQL,
        url: str,
        relations: Mapping[str, tuple[str | None, str]],
    ) -> None:
        self.stack = stack
        self.database = database
        self.url = url
        self._relations = relations

    def connect(self) -> psycopg.Connection[Any]:
        return self.database.connect(DATABASE)

    def settle(
        self, meanwhile: Callable[[], bool], is_still: Callable[[], bool]
    ) -> list[Comparison]:
        """Compare until equal, or until `meanwhile` says that waiting longer is no use."""
        deadline, stored = time.monotonic() + _TIMEOUT, 0
        while True:
            comparisons = self.compare() if is_still() else []
            is_equal = comparisons and all(comparison.is_equal for comparison in comparisons)
            # A large dump is slow to ingest, so progress extends the deadline.
            if (rows := sum(comparison.register_rows for comparison in comparisons)) > stored:
                deadline, stored = time.monotonic() + _TIMEOUT, rows
            if is_equal or time.monotonic() > deadline or not meanwhile():
                return comparisons or self.compare()

    def compare(self) -> list[Comparison]:
        project = self.stack.project
        with self.connect() as erp:
            erased = self._erased(erp)
            return [
                compare(erp, relation, project, name, erased.get(name))
                for name, relation in self._relations.items()
            ]

    def _erased(self, erp: psycopg.Connection[Any]) -> Mapping[str, sql.Composable]:
        return {}


class WholesalerDemo(Demo):
    def traffic(self) -> AbstractContextManager[None]:
        def trade(ending: Event) -> None:
            while not ending.wait(0.5):
                # The database may be restarting.
                with suppress(psycopg.OperationalError), self.connect() as erp:
                    wholesaler = Wholesaler(erp)
                    while not ending.wait(1 / _TRANSACTIONS_PER_SECOND):
                        wholesaler.transact()

        return in_background("traffic", trade)

    def _erased(self, erp: psycopg.Connection[Any]) -> Mapping[str, sql.Composable]:
        return erased_rows(self.stack.project, erp)


@contextmanager
def open_demo(project: Project, port: int | None, reporter: Reporter) -> Iterator[WholesalerDemo]:
    with open_stack(project, port, reporter) as stack:
        database = start_database(stack, reporter)
        with database.connect() as server:
            if not server.execute("SELECT 1 FROM pg_database WHERE datname = 'erp'").fetchall():
                server.execute("CREATE DATABASE erp")
        with database.connect(DATABASE) as erp:
            Wholesaler(erp, seed=1).open_books()
        stack.add_source(SOURCE, captured(database, DATABASE))
        stack.run_streaming()
        relations = {f.stem: ("public", f.stem) for f in yaml_files(_demo_assets())}
        yield WholesalerDemo(stack, database, stack.run_register(), relations)


def start_database(stack: Stack, reporter: Reporter) -> PostgreSQL:
    reporter.say("Starting PostgreSQL")
    database = PostgreSQL(stack.project)
    stack.run("postgresql", partial(database.start, reporter), database.stop)
    return database


def captured(database: PostgreSQL, name: str) -> SourceSettings:
    settings = {
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.hostname": HOST,
        "database.port": str(database.port),
        "database.user": USER,
        "database.password": database.password,
        "database.dbname": name,
        "field.name.adjustment.mode": "none",
    }
    return SourceSettings(connector=ConnectorSettings(settings=settings))
