"""demo, init and up."""

from __future__ import annotations

import shlex
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from coexist_platform.cli.opening import warn_of_proposals, workbench
from coexist_platform.cli.options import HERE, AsJson, Port, ProjectFolder
from coexist_platform.cli.terminal import grid, reporter, say, write, write_json
from coexist_platform.model.errors import UsageError

if TYPE_CHECKING:
    from pathlib import Path

    from coexist_platform.demo.compare import Comparison
    from coexist_platform.demo.run import Demo


def init(
    folder: Annotated[
        str | None, typer.Argument(metavar="[DIR]", help="Same as --project.")
    ] = None,
    project: ProjectFolder = HERE,
) -> None:
    """Start a project. Files that are already there are left alone."""
    from coexist_platform.config.scaffold import create_project

    root = (HERE / folder if folder else project).resolve()
    for name in create_project(root):
        say(f"Wrote {name}")
    write(f"{root} is a project. Add a file to assets/ for each table, then run `coexist up`.")


def up(project: ProjectFolder = HERE, port: Port = None) -> None:
    """Run Spark and Dagster for a project, and Kafka too unless it has its own."""
    from coexist_platform.config.loader import load_project
    from coexist_platform.services.server import Server
    from coexist_platform.upkeep.stack import needs_streaming, open_stack

    loaded = load_project(project)
    for error in loaded.broken.values():
        say(f"Error: {error}")
    warn_of_proposals(loaded)
    with suppress(KeyboardInterrupt), open_stack(loaded, port, reporter) as stack:
        if needs_streaming(loaded):
            stack.run_streaming()
            write(f"Kafka: {Server.of(loaded, 'kafka').address}")
            write(
                f"Schema registry: http://{Server.of(loaded, 'registry').address}/apis/ccompat/v7"
            )
            write(f"Kafka Connect: http://{Server.of(loaded, 'connect').address}")
        write(f"Dagster UI: {stack.run_register()}")
        if not loaded.settings.spark.remote:
            write(f"Spark: sc://{Server.of(loaded, 'spark').address}")
        say("Running. Ctrl-C stops everything.")
        while True:
            stack.tend()
            time.sleep(1)


def demo(
    project: ProjectFolder = HERE,
    port: Port = None,
    duration: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            min=0,
            help="Stop the traffic after this long, then compare the register with the ERP.",
        ),
    ] = None,
    story: Annotated[
        bool, typer.Option("--story", help="Play a whole migration to a second system, and end.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run a made-up wholesaler's ERP into the register, with every server embedded."""
    from coexist_platform.demo.run import demo_project, open_demo

    if story:
        if duration is not None:
            raise UsageError(
                "--duration", "The story ends by itself.", "Leave it out with --story."
            )
        _tell_story(project.resolve() / ".coexist" / "story", port, as_json)
        return
    loaded = demo_project(project.resolve())
    try:
        with open_demo(loaded, port, reporter) as running:
            _introduce(running, loaded.root, as_json)
            comparisons, receipt = _play(running, duration)
            _report(comparisons, receipt, as_json)
            say("Stopping the servers")
    except KeyboardInterrupt:
        say("Stopped. Running the demo again goes on from here.")
        raise typer.Exit(0 if duration is None else 1) from None
    raise typer.Exit(0 if receipt and all(comparison.is_equal for comparison in comparisons) else 1)


def _tell_story(root: Path, port: int | None, as_json: bool) -> None:
    from coexist_platform.demo.story.acts import play
    from coexist_platform.demo.story.stage import open_stage

    tell, played = say if as_json else write, []
    with open_stage(root, port, reporter) as stage:
        tell(f"Dagster UI: {stage.url}")
        tell(f"The owners: coexist status --project {shlex.quote(str(root))}")
        for act in play(stage):
            played.append(act)
            tell(
                "{number}. {stage}. {what}\n   The register is right: {right}.".format(
                    number=len(played), **act
                )
            )
        say("Stopping the servers")
    if as_json:
        write_json(played)


def _introduce(running: Demo, root: Path, as_json: bool) -> None:
    database, tell = running.database, say if as_json else write
    password = f"PGPASSFILE={shlex.quote(str(database.password_file))}"
    tell(f"Dagster UI: {running.url}")
    tell(f"The ERP:    {password} psql -h 127.0.0.1 -p {database.port} -U postgres erp")
    tell(f"A table:    coexist show orders --project {shlex.quote(str(root))}")
    say("Ctrl-C stops everything.")


def _play(running: Demo, duration: float | None) -> tuple[list[Comparison], Path | None]:
    """Returns the comparisons, and the page of the demo's erasure."""
    from coexist_platform.cli.status_board import StatusBoard
    from coexist_platform.demo.erasure import DemoErasure

    project = running.stack.project
    with workbench(project.root) as bench, StatusBoard(bench) as board:
        erasure = DemoErasure(project, running.connect, board.say)

        def watch() -> bool:
            running.stack.tend()
            time.sleep(1)
            statuses = board.refresh()
            erasure.tend(statuses)
            return all(status.state not in ("stopped", "paused") for status in statuses)

        with running.traffic():
            started = time.monotonic()
            while duration is None or time.monotonic() - started < duration:
                watch()
        board.say("The traffic has stopped. Waiting for the register to catch up.")
        return running.settle(watch, lambda: erasure.is_over), erasure.page


def _report(comparisons: list[Comparison], receipt: Path | None, as_json: bool) -> None:
    is_equal = all(comparison.is_equal for comparison in comparisons)
    if as_json:
        write_json({"equal": is_equal, "tables": comparisons, "receipt": receipt and str(receipt)})
        return
    header = ("TABLE", "ERP", "REGISTER", "ONLY IN ERP", "ONLY IN REGISTER")
    rows = [
        (
            c.table,
            *(
                f"{n:,}"
                for n in (c.source_rows, c.register_rows, c.only_in_source, c.only_in_register)
            ),
        )
        for c in comparisons
    ]
    write(grid(header, rows, right=range(1, 5)))
    equal = "Every row and column is equal, apart from the erased."
    write(equal if is_equal else "The register differs from the ERP.")
    if receipt:
        write(f"The erasure's receipt: {receipt.as_uri()}")
