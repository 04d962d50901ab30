"""The coexist command. Exit 0 is success, 1 a failed check or operation, 2 a wrong call or file."""

import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from coexist_platform.cli.commands import (
    agent,
    approvals,
    approve,
    conflicts,
    consumers,
    dead_letters,
    deliveries,
    demo,
    drop,
    erase,
    erasures,
    export,
    ingest,
    maintenance,
    migration,
    monitoring,
    propose,
    read,
    reconcile,
    repair,
    report,
    servers,
    sql,
    status,
    write_back,
)
from coexist_platform.cli.terminal import reporter, say, write
from coexist_platform.core.errors import CoexistError, UsageError, describe

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
_COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Run": (
        demo.demo,
        servers.init,
        servers.up,
        servers.down,
        servers.credentials,
        ingest.ingest,
    ),
    "Decide": (
        propose.propose,
        approve.approve,
        approvals.approvals,
        drop.drop,
        propose.schema,
        agent.mcp,
    ),
    "Look": (status.status, status.check, status.doctor, report.report),
    "Read": (read.show, sql.sql, sql.history, read.changes),
    "Watch": (monitoring.alerts, monitoring.metrics),
    "Maintenance": (
        maintenance.compact,
        maintenance.clean,
        maintenance.publish,
        maintenance.timeline,
    ),
    "Migrate": (
        migration.processes,
        reconcile.reconcile,
        migration.handover,
        write_back.write_back,
        migration.retire,
    ),
    "Erase": (erase.erase, export.export),
    "Repair": (
        repair.pause,
        repair.resume,
        repair.acknowledge,
        repair.resnapshot,
        repair.rebuild,
        repair.take_over,
    ),
}
for panel, commands in _COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(consumers.app, name="consumers", rich_help_panel="Read")
app.add_typer(conflicts.app, name="conflicts", rich_help_panel="Migrate")
app.add_typer(deliveries.app, name="deliveries", rich_help_panel="Migrate")
app.add_typer(erasures.app, name="erasures", rich_help_panel="Erase")
app.add_typer(dead_letters.app, name="dead-letters", rich_help_panel="Repair")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        write(f"coexist {version('coexist-platform')}")
        raise typer.Exit


@app.callback()
def _coexist(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Keep Apache Hudi tables true to an old ERP and to the modules that replace it."""


def _interrupt(*_: object) -> NoReturn:
    # Once is enough: a second signal must not cut short the stopping of servers.
    for ending in _ENDINGS:
        signal.signal(ending, _already_stopping)
    raise KeyboardInterrupt


def _already_stopping(*_: object) -> None:
    pass


def main() -> None:
    gc.set_threshold(50_000)  # By default, collecting takes a fifth of the time of the imports.
    for ending in _ENDINGS:
        if ending != signal.SIGHUP or signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, _interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        app(prog_name="coexist")
    except Exception as error:
        if os.environ.get("COEXIST_TRACEBACK"):
            raise
        if signal.getsignal(signal.SIGINT) is _already_stopping and not isinstance(
            error, CoexistError
        ):
            sys.exit(130)  # A library has wrapped the interrupt in an error of its own.
        reporter.close()
        say(f"Error: {describe(error)}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        reporter.close()
