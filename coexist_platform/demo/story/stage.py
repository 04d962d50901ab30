"""The migration demo's project and servers, and the verification that follows each step."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import TypeVar

from psycopg import sql

from coexist_platform.context import Context, open_context
from coexist_platform.core.errors import CoexistError
from coexist_platform.core.reporter import Reporter
from coexist_platform.core.signature import signed
from coexist_platform.demo.background import in_background
from coexist_platform.demo.run import captured, start_database
from coexist_platform.demo.story.company import KEYS, Company, Row
from coexist_platform.embedded.postgresql import PostgreSQL
from coexist_platform.io.locations import remove_tree
from coexist_platform.migration.conflicts import shown_conflicts
from coexist_platform.migration.write_back.status import write_back_statuses
from coexist_platform.project.loader import load_project, yaml_files
from coexist_platform.project.project import Project
from coexist_platform.project.scaffold import create_project
from coexist_platform.project.settings import Settings
from coexist_platform.proposals.approving import approve_all
from coexist_platform.register import Register
from coexist_platform.running.stack import Stack, open_stack, take_down

Answer = TypeVar("Answer")
_FILES = Path(__file__).parent
_TIMEOUT = 240
_WRITES_PER_SECOND = 4


@dataclass
class Stage:
    stack: Stack
    database: PostgreSQL
    ctx: Context
    company: Company
    url: str
    copy: dict[str, dict[int, Row]] = field(default_factory=dict)
    """The tables as a consumer has rebuilt them from the change feed alone."""

    def require_right(self, conflicts: int = 0) -> str:
        """Pause writes, and wait until the register and its consumer have the expected rows."""
        register, truth = Register(self.stack.project.root), self.company.truth

        wrong: list[str] = []

        def is_right() -> bool:
            wrong[:] = self._what_is_wrong(register, conflicts)
            return not wrong

        with self.company.still:
            self.awaited(is_right, lambda: f"The register is not right: {'; '.join(wrong)}.")
            return " and ".join(f"{len(rows):,} {table}" for table, rows in truth.items())

    def awaited(self, look: Callable[[], Answer], otherwise: str | Callable[[], str]) -> Answer:
        deadline = time.monotonic() + _TIMEOUT
        while not (answer := look()):
            if time.monotonic() > deadline:
                raise failure(otherwise if isinstance(otherwise, str) else otherwise())
            self.stack.tend()
            time.sleep(0.5)
        return answer

    def _what_is_wrong(self, register: Register, conflicts: int) -> Iterator[str]:
        self._follow(register)
        self.company.learn_numbers()
        for table, key in KEYS.items():
            rows = register.table(table).snapshot_batches().read_all().to_pylist()
            stored, truth = {row[key]: row for row in rows}, self.company.truth[table]
            if len(rows) != len(truth) or not _has_just(stored, truth):
                yield f"its {len(rows)} {table} are not the company's {len(truth)}"
            if self.copy[table] != stored:
                yield f"a consumer's copy of {table} differs"
        specs = self.ctx.project.tables.values()
        if (
            found := sum(len(shown_conflicts(self.ctx.store(spec))) for spec in specs)
        ) != conflicts:
            yield f"{found} conflicts are open"
        for one in (one for spec in specs for one in write_back_statuses(self.ctx, spec)):
            if one.waiting or one.needs_attention:
                yield one.summary
        if letters := sum(self.ctx.ledger.dead_letters.open_counts().values()):
            yield f"{letters} records are dead-lettered"

    def _follow(self, register: Register) -> None:
        for table, key in KEYS.items():
            with register.table(table).changes(consumer="story") as changes:
                rows = self.copy.setdefault(table, {})
                for change in changes.to_batches().read_all().to_pylist():
                    rows.pop(change["key"][key], None)
                    rows |= {change["key"][key]: change["after"]} if change["after"] else {}
                # A column that has been added is null in the rows that have not changed since.
                names = {name: None for row in rows.values() for name in row}
                self.copy[table] = {number: names | row for number, row in rows.items()}


def failure(cause: str) -> CoexistError:
    return CoexistError("The story", cause, "`coexist status` in its folder may say why.")


def _has_just(stored: dict[int, Row], truth: dict[int, Row]) -> bool:
    return stored.keys() == truth.keys() and all(
        truth[k].items() <= stored[k].items() for k in truth
    )


@contextmanager
def open_stage(root: Path, port: int | None, reporter: Reporter, seed: int = 1) -> Iterator[Stage]:
    with open_stack(load_project(root), port, reporter) as stack, ExitStack() as exits:
        database, connections = start_database(stack, reporter), {}
        for name in ("erp", "crm"):
            with database.connect() as server:
                server.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
            connections[name] = exits.enter_context(closing(database.connect(name)))
            connections[name].execute((_FILES / f"{name}.sql").read_bytes())
            stack.add_source(name, captured(database, name))
        (company := Company(connections, seed)).open_books()
        stack.run_streaming()
        url = stack.run_register()
        ctx = exits.enter_context(open_context(load_project(root), reporter))
        with _working(company):
            yield Stage(stack, database, ctx, company, url)


def set_stage(root: Path) -> None:
    """The story starts from nothing each time, in a folder of its own."""
    if (root / "assets").is_dir():
        take_down(Project(root, Settings(), {}))
    remove_tree(root)
    create_project(root, examples=False)
    for file in yaml_files(_FILES):
        shutil.copyfile(file, root / "assets" / file.name)
    approve_all(load_project(root), signed("demo"))


def _working(company: Company) -> AbstractContextManager[None]:
    def work(ending: Event) -> None:
        while not ending.wait(1 / _WRITES_PER_SECOND):
            company.work()

    return in_background("company", work)
