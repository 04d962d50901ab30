"""show and changes."""

from __future__ import annotations

from enum import StrEnum
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from coexist_platform.cli.options import HERE, ProjectFolder, TableName
from coexist_platform.cli.terminal import finish_output, say, write
from coexist_platform.cli.where import parse_test
from coexist_platform.core.errors import UsageError

if TYPE_CHECKING:
    from coexist_platform.core.point import Point
    from coexist_platform.read.rows import Rows

_ROWS_ON_SCREEN = 100


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


Form = Annotated[Format, typer.Option("--format", help="How to write them.")]
Columns = Annotated[
    list[str] | None, typer.Option("--column", metavar="NAME", help="Only this one; repeatable.")
]
Verbatim = Annotated[
    bool, typer.Option("--verbatim", help="In CSV, leave text that looks like a formula as it is.")
]
AsOf = Annotated[
    str | None, typer.Option(metavar="WHEN", help="An instant, a time, or the end of a date.")
]
Recorded = Annotated[
    str | None, typer.Option("--consumer", metavar="NAME", help="Record the read under this name.")
]
Limit = Annotated[
    int | None, typer.Option(min=0, help="At most this many rows. As a table, 100 by default.")
]
AsLines = Annotated[bool, typer.Option("--json", help="Same as --format jsonl.")]


def show(
    tables: Annotated[
        list[str],
        typer.Argument(metavar="TABLE", help="Several are read as of one source commit."),
    ],
    project: ProjectFolder = HERE,
    form: Form = Format.TABLE,
    as_of: AsOf = None,
    columns: Columns = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="TEST", help='Such as "amount>=100" or "email is null"; repeatable.'),
    ] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUE", help="Only the row with this key; once for each part of it."),
    ] = None,
    consumer: Recorded = None,
    seen_by: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="As this consumer last saw it, by --as-of or by now."),
    ] = None,
    limit: Limit = None,
    verbatim: Verbatim = False,
    as_json: AsLines = False,
) -> None:
    """Print a table's rows, as they are or as they were."""
    from coexist_platform.project.loader import load_project
    from coexist_platform.read.versions import read_together, read_version
    from coexist_platform.table.stored import StoredTable

    loaded, form = load_project(project), Format.JSONL if as_json else form
    stores = [StoredTable.of(loaded, name) for name in dict.fromkeys(tables)]
    filters, is_several = [parse_test(test) for test in where or ()], len(stores) > 1
    if is_several and form is Format.CSV:
        raise UsageError("--format", "A CSV file holds one table.", "Use jsonl for several.")
    if is_several and not seen_by:
        version_reads = read_together(loaded, tables, as_of, consumer)
    else:
        version_reads = [
            read_version(loaded, stored, as_of, consumer, seen_by) for stored in stores
        ]
    for version_read, rows in [
        (version_read, version_read.rows(columns, filters, key or ...))
        for version_read in version_reads
    ]:
        name = version_read.stored.name
        if version_read.point is None or not rows.columns:
            say(f"{name} has no rows yet. `coexist status` says what it is waiting for.")
            continue
        say(seen_as_of(name, version_read.point))
        write_rows(rows, form, limit, verbatim, name if is_several else None)


def changes(
    table: TableName,
    project: ProjectFolder = HERE,
    consumer: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Go on from this cursor. A new one gets a snapshot."),
    ] = None,
    images: Annotated[
        bool, typer.Option("--images", help="Every change, in order, with the row before it.")
    ] = False,
    form: Form = Format.JSONL,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Without a consumer: only changes after this."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Without a consumer: none after this.")
    ] = None,
    columns: Columns = None,
    peek: Annotated[bool, typer.Option("--peek", help="Leave the cursor where it is.")] = False,
    resync: Annotated[
        bool, typer.Option("--resync", help="Start the consumer again from a snapshot.")
    ] = False,
    verbatim: Verbatim = False,
    as_json: AsLines = False,
) -> None:
    """Print the latest state of each key that has changed, deletes included."""
    from coexist_platform.cli import row_formats
    from coexist_platform.project.loader import load_project
    from coexist_platform.read.change_rows import change_rows
    from coexist_platform.read.delivery import ChangeRequest, confirming
    from coexist_platform.read.versions import consumer_of
    from coexist_platform.table.stored import StoredTable

    loaded, form = load_project(project), Format.JSONL if as_json else form
    stored = StoredTable.of(loaded, table)
    reader = consumer_of(loaded, stored, consumer)
    request = ChangeRequest(stored, reader, since, until, images, columns, resync, is_peek=peek)
    with confirming(request) as delivery:
        if delivery.until is None:
            say(f"{table} has no rows yet. `coexist status` says what it is waiting for.")
            return
        start = (
            f"changes after instant {delivery.since.instant}" if delivery.since else "a snapshot"
        )
        say(f"{table}: {start}, as of instant {delivery.until.instant}.")
        rows = change_rows(delivery.shape, delivery.pieces(), flat=form is not Format.JSONL)
        if form is Format.JSONL:
            row_formats.write_jsonl(rows.columns, rows.plain())
        elif form is Format.CSV:
            row_formats.write_csv(rows.columns, rows.plain(), verbatim=verbatim)
        else:
            row_formats.write_table(rows.columns, rows.plain(), widest=None)
        finish_output()


def seen_as_of(name: str, point: Point) -> str:
    seen = f"{name} as of instant {point.instant}"
    if point.cut_at is None:
        return f"{seen}."
    return f"{seen}, without the source's commits from {point.cut_at.isoformat()} on."


def write_rows(
    rows: Rows, form: Format, limit: int | None, verbatim: bool, title: str | None
) -> None:
    from coexist_platform.cli import row_formats

    values = rows.plain()
    if form is Format.JSONL:
        row_formats.write_jsonl(rows.columns, islice(values, limit), title)
    elif form is Format.CSV:
        row_formats.write_csv(rows.columns, islice(values, limit), verbatim=verbatim)
    else:
        if title:
            write(f"\n{title}")
        shown = islice(values, _ROWS_ON_SCREEN if limit is None else limit)
        row_formats.write_table(rows.columns, shown)
        if limit is None and next(values, None):
            say("There are more rows. Pass --limit, or --format jsonl or csv for all of them.")
