"""demo."""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coexist_platform.cli.opening import project_context
from coexist_platform.cli.options import HERE, AsJson, Port, ProjectFolder
from coexist_platform.cli.terminal import grid, reporter, say, visible, write, write_json
from coexist_platform.core.errors import UsageError
from coexist_platform.core.remarks import MANY_TABLES, some_of

if TYPE_CHECKING:
    from coexist_platform.cli.status_board import StatusBoard
    from coexist_platform.demo.compare import Comparison
    from coexist_platform.demo.run import Demo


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
    dump: Annotated[
        Path | None,
        typer.Option("--sql", metavar="DUMP.sql", help="Use your own PostgreSQL dump as the ERP."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run a made-up wholesaler's ERP into the register, with every server embedded."""
    if story:
        if duration is not None or dump:
            option = "--sql" if dump else "--duration"
            raise UsageError(option, "The story has its own rows and end.", "Leave out --story.")
        _tell_story(project.resolve() / ".coexist" / "story", port, as_json)
        return
    try:
        if dump:
            is_right = _run_dump(project.resolve(), dump, port, duration, as_json)
        else:
            is_right = _run_wholesaler(project.resolve(), port, duration, as_json)
    except KeyboardInterrupt:
        say("Stopped. Running the demo again goes on from here.")
        raise typer.Exit(0 if duration is None else 1) from None
    raise typer.Exit(0 if is_right else 1)


def _run_wholesaler(root: Path, port: int | None, duration: float | None, as_json: bool) -> bool:
    from coexist_platform.cli.status_board import StatusBoard
    from coexist_platform.demo.erasure import DemoErasure
    from coexist_platform.demo.run import demo_project, open_demo

    with open_demo(demo_project(root), port, reporter) as running:
        _introduce(running, "orders", as_json)
        with project_context(root) as ctx, StatusBoard(ctx) as board:
            erasure = DemoErasure(running.stack.project, running.connect, board.say)

            def watch() -> bool:
                erasure.tend(board.latest)
                return _watch(running, board)

            with running.traffic():
                _watch_for(duration, watch)
            board.say("The traffic has stopped. Waiting for the register to catch up.")
            comparisons = running.settle(watch, lambda: erasure.is_over)
        return _report(comparisons, erasure.page, as_json) and bool(erasure.page)


def _run_dump(
    folder: Path, dump: Path, port: int | None, duration: float | None, as_json: bool
) -> bool:
    from coexist_platform.cli.commands.propose import proposal_lines
    from coexist_platform.cli.status_board import StatusBoard
    from coexist_platform.demo.dump.run import dump_project, open_dump_demo

    root, tell = dump_project(folder, dump), say if as_json else write
    with open_dump_demo(root, dump, port, reporter) as (running, proposed):
        _introduce(running, next(iter(running.stack.project.tables), "TABLE"), as_json)
        tell(f"The files:  {root / 'assets'}")
        for line in ["", *proposal_lines(proposed), ""] if proposed else ():
            tell(line)
        with project_context(root) as ctx, StatusBoard(ctx) as board:
            watch = partial(_watch, running, board)
            _watch_for(duration, watch)
            board.say("Waiting for the register to catch up.")
            comparisons = running.settle(
                watch, lambda: not any(s.lag_records for s in board.latest)
            )
        return _report(comparisons, None, as_json)


def _tell_story(root: Path, port: int | None, as_json: bool) -> None:
    from coexist_platform.demo.story.acts import play
    from coexist_platform.demo.story.stage import open_stage, set_stage

    tell, played = say if as_json else write, []
    set_stage(root)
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


def _introduce(running: Demo, table: str, as_json: bool) -> None:
    root = running.stack.project.root
    database, tell = running.database, say if as_json else write
    password = f"PGPASSFILE={shlex.quote(str(database.password_file))}"
    tell(f"Dagster UI: {running.url}")
    tell(f"The ERP:    {password} psql -h 127.0.0.1 -p {database.port} -U postgres erp")
    tell(f"A table:    coexist show {table} --project {shlex.quote(str(root))}")
    say("Ctrl-C stops everything.")


def _watch_for(duration: float | None, watch: Callable[[], bool]) -> None:
    started = time.monotonic()
    while duration is None or time.monotonic() - started < duration:
        watch()


def _watch(running: Demo, board: StatusBoard) -> bool:
    """Whether the tables can still catch up."""
    running.stack.tend()
    time.sleep(1)
    return all(status.state not in ("stopped", "paused") for status in board.refresh())


def _report(comparisons: list[Comparison], receipt: Path | None, as_json: bool) -> bool:
    is_equal = all(comparison.is_equal for comparison in comparisons)
    if as_json:
        write_json({"equal": is_equal, "tables": comparisons, "receipt": receipt and str(receipt)})
        return is_equal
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
        if len(comparisons) <= MANY_TABLES or not c.is_equal
    ]
    compared = sum(comparison.source_rows for comparison in comparisons)
    told = f"Compared {compared:,} rows in {len(comparisons):,} tables."
    write(grid(header, rows, right=range(1, 5)) if rows else told)
    equal = f"Every row and column is equal{', apart from the erased' if receipt else ''}."
    write(equal if is_equal else "The register differs from the ERP.")
    if vague := [f"{c.table}.{column}" for c in comparisons for column in c.nulls_only]:
        write(visible(f"Debezium reshapes {some_of(vague)}, so only their nulls were compared."))
    if receipt:
        write(f"The erasure's receipt: {receipt.as_uri()}")
    say("Stopping the servers")
    return is_equal
