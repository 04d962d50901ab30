"""From a dump to a running register: load, propose, approve and ingest."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import SecretStr

from coexist_platform.context import open_context
from coexist_platform.core.errors import UsageError, later_release
from coexist_platform.core.reporter import Reporter
from coexist_platform.core.signature import signed
from coexist_platform.demo.dump.loading import load_dump
from coexist_platform.demo.dump.statements import open_dump
from coexist_platform.demo.run import DATABASE, SOURCE, Demo, start_database
from coexist_platform.embedded.ports import HOST
from coexist_platform.embedded.postgresql import USER, PostgreSQL
from coexist_platform.project.loader import load_project, yaml_files
from coexist_platform.project.project import Project
from coexist_platform.project.scaffold import create_project
from coexist_platform.project.settings import DatabaseSettings
from coexist_platform.proposals.approving import approve_all
from coexist_platform.proposals.drafter import ProposalRequest
from coexist_platform.proposals.outcome import SourceOutcome
from coexist_platform.proposals.proposing import propose
from coexist_platform.running.stack import open_stack

_LOADED = Path(".coexist", "dump.json")


def dump_project(folder: Path, dump: Path) -> Path:
    """Use `folder` if it is empty or already this dump's, or else a subfolder of its .coexist/."""
    with open_dump(dump), dump.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    is_empty = not yaml_files(folder / "assets") and not yaml_files(folder / "resources")
    is_unused = is_empty and not (folder / ".coexist" / "kafka").exists()
    root = folder
    if _digest_loaded(folder) != digest and not is_unused:
        root = folder / ".coexist" / f"dump-{digest[:8]}"
        _digest_loaded(root)  # A later release's project is refused.
    create_project(root, examples=False)
    (root / _LOADED).parent.mkdir(exist_ok=True)
    (root / _LOADED).write_text(json.dumps({"format": 1, "sha256": digest}))
    return root


@contextmanager
def open_dump_demo(
    root: Path, dump: Path, port: int | None, reporter: Reporter
) -> Iterator[tuple[Demo, SourceOutcome | None]]:
    """Yield the demo and what was proposed. A later start reuses the project's current files."""
    with open_stack(load_project(root), port, reporter) as stack:
        server, proposed = start_database(stack, reporter), None
        address = f"postgresql://{USER}@{HOST}:{server.port}/{DATABASE}"
        database = DatabaseSettings(url=address, password=SecretStr(server.password))
        if not stack.project.approvals:
            reporter.say(f"Loading {dump.name}")
            _load(server, dump, reporter)
            with open_context(_with(database, load_project(root)), reporter) as ctx:
                proposed = propose(ctx, SOURCE, ProposalRequest(), reporter)
            if not proposed.tables:
                raise UsageError(str(dump), "It has no table to capture.", "Give another dump.")
            for problem in proposed.problems:
                raise problem
            with server.connect(DATABASE) as erp:
                for step in (step for step in proposed.sql if step.is_needed):
                    erp.execute(";".join(step.statements).encode())
            approve_all(load_project(root), signed("demo", f"As proposed for {dump.stem[:99]!a}"))
        stack.project = _with(database, load_project(root))
        stack.run_streaming()
        relations = {name: spec.source.relation for name, spec in stack.project.tables.items()}
        yield Demo(stack, server, stack.run_register(), relations), proposed


def _digest_loaded(folder: Path) -> object:
    with suppress(OSError, ValueError, LookupError, TypeError):
        loaded = json.loads((folder / _LOADED).read_text())
        if loaded["format"] != 1:
            raise later_release(folder / _LOADED, "this file", loaded["format"])
        return loaded["sha256"]
    return None


def _load(server: PostgreSQL, dump: Path, reporter: Reporter) -> None:
    """Load under a temporary name, so that a partial load is never mistaken for the ERP."""
    with server.connect() as connection:
        for name in (DATABASE, "loading"):
            connection.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
        connection.execute("CREATE DATABASE loading")
        with server.connect("loading") as erp:
            load_dump(dump, erp, reporter.say)
        connection.execute(f"ALTER DATABASE loading RENAME TO {DATABASE}")


def _with(database: DatabaseSettings, project: Project) -> Project:
    """Add the embedded database as the source. Its port and password are not in resources/."""
    return project.with_source(SOURCE, project.source(SOURCE).but(database=database))
