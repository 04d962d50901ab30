"""approve and approvals."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coexist_platform.cli.opening import project_context
from coexist_platform.cli.options import (
    HERE,
    AsJson,
    By,
    Detail,
    DryRun,
    ProjectFolder,
    Reason,
    TableNames,
    Yes,
)
from coexist_platform.cli.terminal import confirm, grid, say, visible, write, write_json
from coexist_platform.core.errors import TableDamaged, UsageError
from coexist_platform.core.remarks import MANY_TABLES

if TYPE_CHECKING:
    from collections.abc import Iterator

    from coexist_platform.project.approval import Proposal
    from coexist_platform.project.project import Project


def approve(
    tables: Annotated[list[str] | None, typer.Argument(metavar="[TABLE]...")] = None,
    project: ProjectFolder = HERE,
    everything: Annotated[bool, typer.Option("--all", help="Every proposal that waits.")] = False,
    by: By = "",
    reason: Reason = "",
    dry_run: DryRun = False,
    yes: Yes = False,
    detail: Detail = False,
    as_json: AsJson = False,
) -> None:
    """Review the decisions in new and edited table files, and sign them."""
    from coexist_platform.core.signature import signed
    from coexist_platform.core.units import count
    from coexist_platform.project.approval import APPROVALS_FILE
    from coexist_platform.proposals import approving
    from coexist_platform.proposals.consequences import consequences

    if bool(tables) == everything and (tables or not dry_run):
        raise UsageError(
            "approve", "It has to be told what to sign.", "Name tables, or pass --all."
        )
    if not dry_run:
        signed(by, reason)
    with project_context(project) as ctx:
        proposals = approving.chosen_proposals(ctx.project, tables)
        approving.require_deliverable(ctx, proposals)
        for error in () if tables else ctx.project.file_errors.values():
            say(f"Warning: {error}")
        reviews: list[dict[str, Any]] = [
            {
                "table": proposal.spec.name,
                "new": proposal.is_new,
                "changes": proposal.changes,
                "consequences": consequences(ctx, proposal),
                "approval": None,
            }
            for proposal in proposals
        ]
        is_many = len(proposals) > MANY_TABLES
        lines = list(_overview(ctx.project, proposals, reviews)) if is_many else []
    if detail or not is_many:
        lines += (line for review in reviews for line in _lines(review))
    else:
        lines += ["`--detail` shows each table's decisions.", ""]
    for line in lines:
        say(line) if as_json else write(visible(line))
    summary = "" if proposals else "Nothing waits for approval."
    if proposals and not dry_run:
        confirm(f"Approve {count(len(proposals), 'table')} as {visible(by)}?", yes=yes)
        approvals = approving.approve(ctx.project, proposals, signed(by, reason))
        for review, approval in zip(reviews, approvals, strict=True):
            review["approval"] = approval.model_dump(mode="json")
        summary = f"Approved {count(len(proposals), 'table')}. Commit {APPROVALS_FILE} with them."
    if as_json:
        write_json(reviews)
    elif summary:
        write(summary)
    if proposals and not dry_run:
        _remove_excluded(project, [proposal.spec.name for proposal in proposals])


def _remove_excluded(project: Path, tables: Sequence[str]) -> None:
    """If this fails, the table's next ingest or cleaning does it."""
    from coexist_platform.table.exclusions import apply_exclusions

    with project_context(project) as ctx:
        for spec in (spec for name, spec in ctx.project.tables.items() if name in tables):
            with suppress(TableDamaged):  # The review has said so.
                if cleared := apply_exclusions(ctx.store(spec), ctx.sources):
                    say(f"{spec.name}: removed the stored values of {', '.join(cleared)}.")


def _overview(
    project: Project, proposals: Sequence[Proposal], reviews: Sequence[dict[str, Any]]
) -> Iterator[str]:
    from coexist_platform.cli.overviews import approval_overview
    from coexist_platform.proposals.drafted_files import DraftedFiles

    edited = (review for review in reviews if not review["new"])
    edits = [(r["table"], str(one)) for r in edited for one in (*r["changes"], *r["consequences"])]
    selections = DraftedFiles(project.root, dry_run=True).selections
    filed = {
        (n, ".".join(map(str, s.relation)))
        for t in project.written.values()
        for n, s in t.topic_sources.items()
    }
    left_out = {(name, table) for name, one in selections.items() for table in one.seen} - filed
    return approval_overview([p.spec for p in proposals if p.is_new], edits, len(left_out))


def _lines(review: dict[str, Any]) -> Iterator[str]:
    yield f"{review['table']} ({'new' if review['new'] else 'edited'})"
    yield from (f"  {change}" for change in review["changes"])
    yield from (f"  => {consequence}" for consequence in review["consequences"])
    yield ""


def approvals(
    tables: TableNames = None, project: ProjectFolder = HERE, as_json: AsJson = False
) -> None:
    """List who has approved what, oldest first."""
    from coexist_platform.project.approvals_file import read_approvals
    from coexist_platform.project.loader import load_project

    loaded = load_project(project)
    record = read_approvals(loaded.root)
    for name in set(tables or ()) - {*record.latest, *record.drops, *loaded.names}:
        loaded.table(name)
    chosen = [approval for approval in record.all if approval.table in (tables or [approval.table])]
    if as_json:
        write_json([approval.model_dump(mode="json") for approval in chosen])
    else:
        rows = [
            (
                f"{a.at:%Y-%m-%d %H:%M}",
                a.table,
                a.by,
                getattr(a, "digest", "dropped")[:12],
                a.reason,
            )
            for a in chosen
        ]
        header = ("WHEN (UTC)", "TABLE", "BY", "DIGEST", "WHY")
        write(grid(header, rows) if rows else "Nothing has been approved.")
    for error in record.damage:
        say(f"Error: {error}")
    raise typer.Exit(2 if record.damage else 0)
