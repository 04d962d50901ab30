"""show."""

from enum import StrEnum
from itertools import islice
from typing import Annotated

import typer

from coexist_platform.cli.options import HERE, ProjectFolder, TableName
from coexist_platform.cli.terminal import say

_ROWS_ON_SCREEN = 100


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


def show(
    table: TableName,
    project: ProjectFolder = HERE,
    form: Annotated[Format, typer.Option("--format", help="How to write the rows.")] = Format.TABLE,
    columns: Annotated[
        list[str] | None,
        typer.Option("--column", metavar="NAME", help="Only this one; repeatable."),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=0, help="At most this many rows. As a table, 100 by default.")
    ] = None,
    verbatim: Annotated[
        bool,
        typer.Option("--verbatim", help="In CSV, leave text that looks like a formula as it is."),
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Same as --format jsonl.")] = False,
) -> None:
    """Print a table's rows."""
    from coexist_platform.cli import row_formats
    from coexist_platform.config.loader import load_project
    from coexist_platform.hudi.table import HudiTable
    from coexist_platform.reading.rows import plain_rows

    loaded = load_project(project)
    chosen, rows = plain_rows(HudiTable(loaded.storage_folder, loaded.table(table).name), columns)
    if not chosen:
        say(f"{table} has no rows yet. `coexist status` says what it is waiting for.")
    elif as_json or form is Format.JSONL:
        row_formats.write_jsonl(chosen, islice(rows, limit))
    elif form is Format.CSV:
        row_formats.write_csv(chosen, islice(rows, limit), verbatim=verbatim)
    else:
        row_formats.write_table(chosen, islice(rows, _ROWS_ON_SCREEN if limit is None else limit))
        if limit is None and next(rows, None):
            say("There are more rows. Pass --limit, or --format jsonl or csv for all of them.")
