"""sql and history."""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Annotated

import typer

from coexist_platform.cli.commands.read import (
    AsLines,
    AsOf,
    Form,
    Format,
    Limit,
    Recorded,
    Verbatim,
    seen_as_of,
    write_rows,
)
from coexist_platform.cli.options import HERE, ProjectFolder, TableName
from coexist_platform.cli.terminal import grid, say, write
from coexist_platform.core.errors import CoexistError


def sql(
    query: Annotated[
        str | None, typer.Argument(metavar="QUERY", help="By default, from standard input.")
    ] = None,
    project: ProjectFolder = HERE,
    form: Form = Format.TABLE,
    as_of: AsOf = None,
    consumer: Recorded = None,
    limit: Limit = None,
    verbatim: Verbatim = False,
    as_json: AsLines = False,
) -> None:
    """Run a SELECT over the tables and over history.TABLE. With no query, open a prompt."""
    from coexist_platform.core.text import decode_text, without_code_fences
    from coexist_platform.project.loader import load_project
    from coexist_platform.read.sql.printing import as_rows
    from coexist_platform.read.sql.query import Query

    def run(text: str) -> None:
        prepared = Query(load_project(project), text, as_of, consumer)
        rows = as_rows(prepared.batches(printable=True))
        for name, point in prepared.points.items():
            say(seen_as_of(name, point))
        write_rows(rows, Format.JSONL if as_json else form, limit, verbatim, None)

    if query is None and sys.stdin.isatty():
        load_project(project)
        _prompt(run)
    else:
        run(without_code_fences(decode_text(sys.stdin.buffer.read())) if query is None else query)


def _prompt(run: Callable[[str], None]) -> None:
    """It keeps no history on disk, since queries name people."""
    import readline  # noqa: F401  It gives `input` its line editing.
    import signal

    signal.signal(signal.SIGINT, signal.default_int_handler)
    say("End a query with a semicolon. SHOW TABLES lists the tables, and Ctrl-D leaves.")
    lines: list[str] = []
    with suppress(EOFError):
        while True:
            try:
                lines.append(input("   ...> " if lines else "coexist> "))
                if not "".join(lines).strip():
                    lines = []
                elif lines[-1].rstrip().endswith(";"):
                    text, lines = "\n".join(lines), []
                    run(text)
            except CoexistError as error:
                say(f"Error: {error}")
            except (KeyboardInterrupt, RuntimeError):  # DuckDB raises the second when interrupted.
                lines = []
                say("")


def history(
    table: TableName,
    key: Annotated[list[str], typer.Option(metavar="VALUE", help="Once for each part of the key.")],
    project: ProjectFolder = HERE,
    as_json: Annotated[
        bool, typer.Option("--json", help="A line of JSON for each version.")
    ] = False,
) -> None:
    """Show what changed in one row, when, and from which system."""
    from coexist_platform.project.loader import load_project
    from coexist_platform.read.row_history import row_history
    from coexist_platform.table.stored import StoredTable

    stored = StoredTable.of(load_project(project), table)
    lines, before = [], None
    for version in (versions := list(row_history(stored, key))):
        if as_json:
            write(json.dumps(version._asdict(), default=datetime.isoformat, ensure_ascii=False))
        row = version.row or {}
        changes = (
            f"{name}: {f'{_value(before[name])} -> ' if before else ''}{_value(row[name])}"
            for name in version.changed
        )
        times = map(_time, (version.valid_from, version.recorded_from))
        lines.append((*times, version.source or "", version.op, ", ".join(changes)))
        before = version.row
    if not versions:
        say(f"{table} has no version of a row with that key.")
    elif not as_json:
        write(grid(("VALID FROM (UTC)", "RECORDED (UTC)", "SOURCE", "OP", "CHANGES"), lines))
    if not stored.spec.history:
        say(f"This reaches as far back as `retention`. `history` in {stored.spec.file} keeps more.")


def _time(at: datetime | None) -> str:
    return f"{at:%Y-%m-%d %H:%M:%S}" if at else "earlier"


def _value(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
