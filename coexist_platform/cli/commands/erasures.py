"""erasures: list, show, finish, verify, attest, lift, key, verify-receipt, export and reapply."""

from pathlib import Path
from typing import Annotated

import typer

from coexist_platform.cli.commands.erase import receipt_lines, report
from coexist_platform.cli.opening import chosen_folder, project_context
from coexist_platform.cli.options import (
    HERE,
    AsJson,
    By,
    Key,
    Now,
    Numbers,
    ProjectFolder,
    Reason,
    Yes,
)
from coexist_platform.cli.terminal import confirm, grid, say, visible, write, write_json
from coexist_platform.core.errors import UsageError

Number = Annotated[int, typer.Argument(metavar="NUMBER", min=1)]
app = typer.Typer()


@app.callback(invoke_without_command=True)
def _erasures(
    context: typer.Context, project: ProjectFolder = HERE, as_json: AsJson = False
) -> None:
    """List, show and verify the erasures, or take them further."""
    context.obj = project
    if context.invoked_subcommand is None:
        list_(context, project, as_json)


@app.command("list")
def list_(context: typer.Context, project: ProjectFolder = HERE, as_json: AsJson = False) -> None:
    """List them, with how far each has come."""
    from coexist_platform.erasure.receipt_page import headline

    with project_context(chosen_folder(context, project)) as ctx:
        erasures = ctx.ledger.erasures.all()
    if as_json:
        write_json([e.facts() for e in erasures])
        return
    rows = [
        (
            *(str(e.id), e.receipt.subject, f"{e.receipt.requested.at:%Y-%m-%d %H:%M}"),
            *(e.receipt.requested.by, f"{e.writes_suppressed:,}", headline(e.receipt)),
        )
        for e in erasures
    ]
    header = ("NUMBER", "SUBJECT", "REQUESTED (UTC)", "BY", "KEPT OUT", "STATE")
    write(grid(header, rows, right=[0, 4]) if rows else "Nobody has been erased.")


@app.command()
def show(
    context: typer.Context, number: Number, project: ProjectFolder = HERE, as_json: AsJson = False
) -> None:
    """Print one's latest receipt."""
    with project_context(chosen_folder(context, project)) as ctx:
        found = [e.receipt for e in ctx.ledger.erasures.all() if e.id == number]
    if not found:
        cause = "There is none with that number."
        raise UsageError(f"Erasure {number}", cause, "`coexist erasures` lists them.")
    if as_json:
        write_json(found[0].model_dump(mode="json"))
    else:
        write("\n".join(map(visible, receipt_lines(ctx.project, found[0]))))


@app.command()
def finish(
    context: typer.Context,
    numbers: Numbers = None,
    now: Now = False,
    project: ProjectFolder = HERE,
    as_json: AsJson = False,
) -> None:
    """Take them as far as they can go; by default, all that are pending. Maintenance does too."""
    from coexist_platform.erasure import operations

    with project_context(chosen_folder(context, project)) as ctx:
        outcomes = operations.finish(ctx, numbers or (), now=now)
    report(ctx.project, outcomes, as_json, places=now)
    if not outcomes:
        say("No erasure is pending.")
    operations.Erased(outcomes).require_success()


@app.command()
def verify(
    context: typer.Context,
    numbers: Numbers = None,
    project: ProjectFolder = HERE,
    as_json: AsJson = False,
) -> None:
    """Check the chain of receipts, and search the register and Kafka again. Exit 1 if not gone."""
    from coexist_platform.erasure import operations

    with project_context(chosen_folder(context, project)) as ctx:
        outcomes = operations.verify(ctx, numbers or ())
    report(ctx.project, outcomes, as_json, places=True)
    if not outcomes:
        say("Nobody is on the suppression list.")
    is_proved = (not (o.findings.doubts or any(r.is_pending for r in o.receipts)) for o in outcomes)
    raise typer.Exit(0 if all(is_proved) else 1)


@app.command()
def attest(
    context: typer.Context,
    numbers: Annotated[list[int], typer.Argument(metavar="NUMBER", min=1)],
    copies: Annotated[
        list[str], typer.Option("--copy", metavar="COPY", help="As the receipt names it.")
    ],
    by: By,
    reason: Reason = "",
    key: Key = "",
    project: ProjectFolder = HERE,
) -> None:
    """Vouch that the person is gone from a copy that the register cannot search."""
    from coexist_platform.core.signature import signed
    from coexist_platform.erasure import operations
    from coexist_platform.erasure.receipt_page import headline

    with project_context(chosen_folder(context, project)) as ctx:
        operations.attest(ctx, numbers, copies, signed(by, reason, key))
        for erasure in operations.chosen(ctx.ledger, numbers):
            write(f"Erasure {erasure.id}: {headline(erasure.receipt)}")


@app.command()
def lift(
    context: typer.Context,
    number: Number,
    by: By,
    reason: Reason = "",
    key: Key = "",
    yes: Yes = False,
    project: ProjectFolder = HERE,
) -> None:
    """Take a person off the suppression list, so that their rows can come in again."""
    import sys

    from coexist_platform.core.signature import signed
    from coexist_platform.erasure import operations

    with project_context(chosen_folder(context, project)) as ctx:
        signature, _ = signed(by, reason, key), operations.chosen(ctx.ledger, [number])
        confirm(f"Lift erasure {number}?", yes=yes or not sys.stdin.isatty())
        tables = operations.lift(ctx, number, signature)
    write(f"Erasure {number} is lifted. `coexist resnapshot` brings back what the source still has")
    write(f"of that person, in: {', '.join(tables)}.")


@app.command("key")
def public_key(context: typer.Context, project: ProjectFolder = HERE) -> None:
    """Print the public key that verifies the receipts. It can be handed out."""
    from coexist_platform.erasure.receipt_signatures import public_pem

    with project_context(chosen_folder(context, project)) as ctx:
        if not ctx.ledger.erasures.chain():
            raise UsageError(
                "erasures key", "Nobody has been erased.", "The first erasure makes the key."
            )
        write(public_pem(ctx.ledger.erasures.key).strip())


@app.command()
def verify_receipt(
    receipt: Annotated[Path, typer.Argument(metavar="FILE", help="With FILE.sig beside it.")],
    key: Annotated[Path, typer.Option(metavar="FILE", help="The public key.")],
) -> None:
    """Check one receipt's signature. It needs no project."""
    from coexist_platform.erasure.receipt_signatures import require_signed

    require_signed(receipt, key)
    write(f"{receipt} is as it was issued.")


@app.command()
def export(context: typer.Context, project: ProjectFolder = HERE) -> None:
    """Print the suppression list and the receipts, to keep apart from the ledger's backups."""
    from coexist_platform.erasure.export import export_list

    with project_context(chosen_folder(context, project)) as ctx:
        write(export_list(ctx))


@app.command()
def reapply(
    context: typer.Context,
    exported: Annotated[
        Path | None, typer.Option("--list", metavar="FILE", help="First add this export.")
    ] = None,
    now: Now = False,
    project: ProjectFolder = HERE,
    as_json: AsJson = False,
) -> None:
    """Apply the whole suppression list again, as after a restore."""
    from coexist_platform.erasure import operations
    from coexist_platform.erasure.export import import_list

    with project_context(chosen_folder(context, project)) as ctx:
        if exported:
            import_list(ctx, exported)
        outcomes = operations.finish(ctx, now=now, all_too=True)
    report(ctx.project, outcomes, as_json, places=now)
    operations.Erased(outcomes).require_success()
