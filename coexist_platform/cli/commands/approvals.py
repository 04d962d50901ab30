"""approvals."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coexist_platform.cli.options import HERE, AsJson, ProjectFolder, TableNames
from coexist_platform.cli.terminal import grid, say, write, write_json
from coexist_platform.core.errors import UsageError
from coexist_platform.core.units import count

if TYPE_CHECKING:
    from coexist_platform.project.approval_record import Decision


def approvals(
    tables: TableNames = None,
    project: ProjectFolder = HERE,
    verify: Annotated[
        bool, typer.Option("--verify", help="Check every signature, from assets/ alone.")
    ] = False,
    extends: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An earlier copy of the record, to verify against."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List who has decided what, oldest first."""
    from coexist_platform.project.approval import Action
    from coexist_platform.project.approvals_file import read_approvals
    from coexist_platform.project.loader import load_project

    if verify or extends:
        _verify(project, extends, as_json)
        return
    loaded = load_project(project, to_review=True)
    record = read_approvals(loaded.root)
    for name in set(tables or ()) - {*record.latest, *record.drops, *loaded.names}:
        loaded.table(name)

    def is_chosen(one: Decision) -> bool:
        is_of_table = not isinstance(one, Action) or one.action == "draft"
        return not tables or (is_of_table and _about(one)[0] in tables)

    chosen = [(one, one.signed_by) for one in record.decisions if is_chosen(one)]
    if as_json:
        write_json([one.model_dump(mode="json") | {"signers": one.signers} for one, _ in chosen])
    else:
        chosen += [
            (one, "waits for a second") for one, *_ in record.waiting.values() if is_chosen(one)
        ]
        rows = [
            (f"{one.at:%Y-%m-%d %H:%M}", *_about(one), one.by, state, _why(one))
            for one, state in chosen
        ]
        header = ("WHEN (UTC)", "OF", "DECISION", "BY", "SIGNATURE", "WHY")
        write(grid(header, rows) if rows else "Nothing has been approved.")
    for error in record.damage:
        say(f"Error: {error}")
    raise typer.Exit(2 if record.damage else 0)


def _about(decision: Decision) -> tuple[str, str]:
    from coexist_platform.project.approval import Action

    if isinstance(decision, Action):
        return decision.subject or "-", decision.action
    return decision.table, getattr(decision, "digest", "dropped")[:12]


def _why(decision: Decision) -> str:
    details = getattr(decision, "details", {})
    return f"{details['agent']}: {details['reason']}" if "agent" in details else decision.reason


def _verify(root: Path, extends: Path | None, as_json: bool) -> None:
    from coexist_platform.project.record_audit import audit_record

    if extends and not extends.is_file():
        raise UsageError(str(extends), "There is no such file.", "Give a copy of the record.")
    audit = audit_record(root, extends)
    if as_json:
        write_json(audit)
    elif not audit.faults:
        write(f"{count(audit.signatures, 'signature')} verified, by {', '.join(audit.signers)}.")
        write(f"The first is by the key {audit.first_key}, and the record ends in {audit.head}.")
    for fault in audit.faults:
        say(f"Error: {fault}")
    raise typer.Exit(int(bool(audit.faults)))
