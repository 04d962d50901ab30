"""export."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from coexist_platform.cli.opening import project_context, warn_of_proposals
from coexist_platform.cli.options import HERE, AsJson, By, ProjectFolder, Reason
from coexist_platform.cli.terminal import grid, say, write, write_json
from coexist_platform.core.errors import UsageError
from coexist_platform.core.units import count

if TYPE_CHECKING:
    from coexist_platform.context import Context


def export(
    subject: Annotated[str, typer.Argument(metavar="SUBJECT", help="Such as `customer`.")] = "",
    id_: Annotated[str, typer.Argument(metavar="ID")] = "",
    by: By = "",
    reason: Reason = "",
    list_: Annotated[bool, typer.Option("--list", help="List the exports that were made.")] = False,
    project: ProjectFolder = HERE,
    as_json: AsJson = False,
) -> None:
    """Write all that is held on a person, as JSON and as a page that they can read."""
    from coexist_platform.core.signature import signed
    from coexist_platform.erasure.access.exports import export_person
    from coexist_platform.erasure.ids import given_ids

    if not (list_ or (subject and id_ and by)):
        cause = "It needs a person, and the record has to say who asked."
        raise UsageError("export", cause, "Run `coexist export SUBJECT ID --by NAME`.")
    with project_context(project) as ctx:
        if list_:
            _list(ctx, as_json)
            return
        warn_of_proposals(ctx.project, ctx.project.names)
        [person] = given_ids(ctx.project, subject, [id_])
        made, files = exported = export_person(ctx, subject, person, signed(by, reason))
    if as_json:
        write_json(exported.facts())
    else:
        rows = count(sum(len(table.rows) for table in made.tables), "row")
        write(f"Export {made.export}: {rows} in {count(len(made.tables), 'table')}")
        write("\n".join(f"  {file}" for file in files))
        say("Read it before you hand it over, since free text may name other people.")
    if not made.tables:
        say("Nothing in the register matches. Check the id.")
    if made.not_searched:
        say(f"Not all could be read of: {', '.join(made.not_searched)}. Run `coexist check`.")
    raise typer.Exit(0 if made.tables and not made.not_searched else 1)


def _list(ctx: Context, as_json: bool) -> None:
    from coexist_platform.erasure.access.exports import ExportRecord

    records = ctx.ledger.decisions.all(ExportRecord)
    rows = [
        (
            str(r.number),
            r.subject,
            f"{r.at:%Y-%m-%d %H:%M}",
            r.signed.by,
            f"{sum(r.rows.values()):,}",
            r.signed.reason,
        )
        for r in records
    ]
    if as_json:
        write_json([record.model_dump(mode="json") for record in records])
    else:
        header = ("NUMBER", "SUBJECT", "MADE (UTC)", "BY", "ROWS", "REASON")
        write(grid(header, rows, right=[0, 4]) if rows else "Nothing has been exported.")
