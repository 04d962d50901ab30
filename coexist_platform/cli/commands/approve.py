"""approve."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coexist_platform.cli.opening import project_context
from coexist_platform.cli.options import (
    HERE,
    AsJson,
    By,
    Detail,
    DryRun,
    Key,
    ProjectFolder,
    Reason,
    Yes,
)
from coexist_platform.cli.terminal import confirm, reporter, say, visible, write, write_json
from coexist_platform.core.errors import TableDamaged, UsageError
from coexist_platform.core.remarks import MANY_TABLES, by_text, some_of
from coexist_platform.core.units import count

if TYPE_CHECKING:
    from collections.abc import Iterator

    from coexist_platform.project.approval import Proposal
    from coexist_platform.project.approval_record import Decision
    from coexist_platform.project.project import Project
    from coexist_platform.proposals.reviews import Review


def approve(
    tables: Annotated[
        list[str] | None,
        typer.Argument(metavar="TABLE", help="Also `resources/` and `assets/signers`."),
    ] = None,
    project: ProjectFolder = HERE,
    everything: Annotated[bool, typer.Option("--all", help="Every proposal that waits.")] = False,
    by: By = "",
    reason: Reason = "",
    key: Key = "",
    dry_run: DryRun = False,
    yes: Yes = False,
    detail: Detail = False,
    as_json: AsJson = False,
) -> None:
    """Review the decisions in new and edited table files, and sign them."""
    from coexist_platform.context import open_context
    from coexist_platform.core.signature import signed
    from coexist_platform.project.agent_drafts import draft_paths, with_drafts
    from coexist_platform.project.loader import load_project
    from coexist_platform.proposals import approving
    from coexist_platform.proposals.project_changes import FILES, chosen_changes
    from coexist_platform.proposals.reviews import project_review, table_review

    if bool(tables) == everything and (tables or not dry_run):
        raise UsageError(
            "approve", "It has to be told what to sign.", "Name tables, or pass --all."
        )
    if not dry_run:
        signed(by, reason)
    loaded = load_project(project, to_review=True)
    changes, names = chosen_changes(loaded, tables), [n for n in tables or () if n not in FILES]
    reviews, proposals = list(map(project_review, changes)), list["Proposal"]()
    # A table's review opens the ledger and the sources, so those have to be signed first.
    comes_first = any(one.moves_data or one.is_first for one in changes)
    if (names or not tables) and not comes_first:
        loaded, bad_drafts = with_drafts(load_project(project))
        for name in bad_drafts.keys() & names:
            raise bad_drafts[name]
        proposals = approving.chosen_proposals(loaded, names)
        for error in () if tables else (*loaded.file_errors.values(), *bad_drafts.values()):
            say(f"Warning: {error}")
        with open_context(loaded, reporter) as ctx:
            approving.require_deliverable(ctx, proposals)
            reviews += (table_review(ctx, proposal) for proposal in proposals)
    for line in _all_lines(loaded, proposals, reviews, detail=detail):
        say(line) if as_json else write(visible(line))
    summary, approved = "" if reviews else "Nothing waits for approval.", list[str]()
    if reviews and not dry_run:
        confirm(f"Approve {_listed([r.table for r in reviews])} as {visible(by)}?", yes=yes)
        done = approving.approve(loaded, proposals, signed(by, reason, key), changes)
        summary, approved = _outcome(reviews, done), [r.table for r in reviews if r.approval]
    if as_json:
        write_json(reviews)
    elif summary:
        write(summary)
    if comes_first and (loaded.proposals or draft_paths(loaded.root)):
        say("The tables come after this. Run `coexist approve` again for them.")
    if approved := [name for name in approved if name not in FILES]:
        _remove_excluded(project, approved)


def _listed(names: Sequence[str]) -> str:
    files = [name for name in names if "/" in name]
    tables = len(names) - len(files)
    return " and ".join([*files, *[count(tables, "table")] * bool(tables)])


def _outcome(reviews: Sequence[Review], done: Sequence[Decision]) -> str:
    from coexist_platform.project.approval import APPROVALS_FILE, Action
    from coexist_platform.proposals.project_changes import FILES

    files = dict(zip(("signers", "resources"), FILES, strict=True))
    lines = {files.get(d.action) if isinstance(d, Action) else d.table: d for d in done}
    for review in (review for review in reviews if review.table in lines):
        review.approval = lines[review.table].model_dump(mode="json")
    approved, waiting = (
        [r.table for r in reviews if bool(r.approval) == has] for has in (True, False)
    )
    told = [f"Approved {_listed(approved)}."] * bool(approved)
    told += [f"Signed {_listed(waiting)}, which another signer has to approve too."] * bool(waiting)
    return " ".join([*told, f"Commit {APPROVALS_FILE} with them."])


def _all_lines(
    project: Project, proposals: Sequence[Proposal], reviews: Sequence[Review], *, detail: bool
) -> Iterator[str]:
    of_tables = reviews[len(reviews) - len(proposals) :]
    is_summed_up = len(proposals) > MANY_TABLES and not detail
    for review in reviews[: len(reviews) - len(proposals)]:
        yield from review_lines(review)
    if len(proposals) > MANY_TABLES:
        yield from _overview(project, proposals, of_tables)
    if not is_summed_up:
        yield from (line for review in of_tables for line in review_lines(review))
        return
    drafted = by_text((review.table, _drafter(review)) for review in of_tables if review.drafted_by)
    yield from (f"{some_of(names)}: {text}" for text, names in drafted.items())
    yield from ["`--detail` shows each table's decisions.", ""]


def _drafter(review: Review) -> str:
    return f"Drafted by the agent {review.drafted_by}, which says: {review.drafted_because}"


def _remove_excluded(project: Path, tables: Sequence[str]) -> None:
    """If this fails, the table's next ingest or cleaning does it."""
    from coexist_platform.table.exclusions import apply_exclusions

    with project_context(project) as ctx:
        for spec in (spec for name, spec in ctx.project.tables.items() if name in tables):
            with suppress(TableDamaged):  # The review has said so.
                if cleared := apply_exclusions(ctx.store(spec), ctx.sources):
                    say(f"{spec.name}: removed the stored values of {', '.join(cleared)}.")


def _overview(
    project: Project, proposals: Sequence[Proposal], reviews: Sequence[Review]
) -> Iterator[str]:
    from coexist_platform.cli.overviews import approval_overview
    from coexist_platform.proposals.drafted_files import DraftedFiles

    edited = (review for review in reviews if not review.new)
    edits = [(r.table, str(one)) for r in edited for one in (*r.changes, *r.consequences)]
    selections = DraftedFiles(project.root, dry_run=True).selections
    filed = {
        (n, ".".join(map(str, s.relation)))
        for t in project.written.values()
        for n, s in t.topic_sources.items()
    }
    left_out = {(name, table) for name, one in selections.items() for table in one.seen} - filed
    return approval_overview([p.spec for p in proposals if p.is_new], edits, len(left_out))


def review_lines(review: Review) -> Iterator[str]:
    yield f"{review.table} ({'new' if review.new else 'edited'})"
    yield from [f"  {_drafter(review)}"] * bool(review.drafted_by)
    yield from (f"  {change}" for change in review.changes)
    yield from (f"  => {consequence}" for consequence in review.consequences)
    yield ""
