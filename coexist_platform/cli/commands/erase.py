"""erase."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coexist_platform.cli.opening import project_context, warn_of_proposals
from coexist_platform.cli.options import HERE, AsJson, By, DryRun, Now, ProjectFolder, Reason, Yes
from coexist_platform.cli.terminal import confirm, say, visible, write, write_json
from coexist_platform.core.errors import UsageError

if TYPE_CHECKING:
    from coexist_platform.core.receipt import Receipt
    from coexist_platform.erasure.run import RunResult
    from coexist_platform.project.project import Project

_SHOWN_IN_FULL, _PLACES_SHOWN, _MENTIONS_SHOWN = 3, 20, 200


def erase(
    subject: Annotated[str, typer.Argument(metavar="SUBJECT", help="Such as `customer`.")],
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID")] = None,
    by: By = "",
    file: Annotated[
        Path | None, typer.Option("--file", metavar="FILE", help="Ids, one on each line.")
    ] = None,
    reason: Reason = "",
    now: Now = False,
    anyway: Annotated[
        bool, typer.Option("--anyway", help="Keep out an id even if it matches nothing yet.")
    ] = False,
    redact: Annotated[
        list[str] | None,
        typer.Option(
            "--redact", metavar="TABLE[.COLUMN]", help="Redact the mentions there. Patterns work."
        ),
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    project: ProjectFolder = HERE,
    as_json: AsJson = False,
) -> None:
    """Erase people from every table, keep them out, and issue receipts."""
    from coexist_platform.core.signature import signed
    from coexist_platform.erasure import operations
    from coexist_platform.erasure.ids import given_ids, ids_in_file
    from coexist_platform.erasure.plan import plan_erasure, plan_facts

    if not (by or dry_run):
        raise UsageError("erase", "A receipt has to say who asked.", "Pass --by NAME.")
    with project_context(project) as ctx:
        warn_of_proposals(ctx.project, ctx.project.names)
        people = given_ids(ctx.project, subject, ids or ())
        people += ids_in_file(ctx.project, subject, file) if file else []
        if dry_run or (sys.stdin.isatty() and not yes):
            facts = plan_facts(ctx, plan_erasure(ctx, subject, people, redact or ()))
            if dry_run:
                write_json(facts) if as_json else write("\n".join(map(visible, _plan(facts))))
                raise typer.Exit(1 if facts["unmatched"] and not anyway else 0)
            for line in _plan(facts):
                say(line)
            confirm("Erase? It cannot be undone.", yes=not (facts["people"] or anyway))
        signature = signed(by, reason)
        erased = operations.erase(
            ctx, subject, people, signature, now=now, anyway=anyway, redact=redact or ()
        )
        report(ctx.project, erased.outcomes, as_json, places=now)
    erased.require_success()


def report(project: Project, outcomes: Sequence[RunResult], as_json: bool, *, places: bool) -> None:
    """With `places`, standard error says where the people still are."""
    from coexist_platform.erasure.receipt_page import PLACES, headline

    receipts = [receipt for outcome in outcomes for receipt in outcome.receipts]
    if as_json:
        write_json([receipt.model_dump(mode="json") for receipt in receipts])
    for receipt in () if as_json else receipts:
        if len(receipts) > _SHOWN_IN_FULL:
            write(f"Erasure {receipt.erasure}: {headline(receipt)}")
        else:
            write("\n".join(map(visible, receipt_lines(project, receipt))))
    for outcome in outcomes:
        found = outcome.findings.places(r.erasure for r in outcome.receipts) if places else set()
        lines = [
            f"Found in {place.path} ({PLACES[place.kind]})" for place in sorted(found, key=str)
        ]
        lines = [*map(str, outcome.findings.doubts), *lines]
        for line in lines[:_PLACES_SHOWN]:
            say(line)
        if more := lines[_PLACES_SHOWN:]:
            say(f"... and {len(more):,} more")


def receipt_lines(project: Project, receipt: Receipt) -> Iterator[str]:
    from coexist_platform.erasure.receipt_page import headline, table_lines
    from coexist_platform.erasure.receipts import receipt_path
    from coexist_platform.io.pages import moment

    yield f"Erasure {receipt.erasure} ({receipt.subject}): {headline(receipt)}"
    yield f"  Requested by {receipt.requested.by}, {moment(receipt.requested.at)}"
    if receipt.is_pending:
        yield f"  To be gone from the register by {moment(receipt.deadline)}"
    elif receipt.gone_from_register_at and receipt.last_search:
        files = sum(receipt.last_search.files.values())
        yield f"  Gone {moment(receipt.gone_from_register_at)}; searched in {files:,} places"
    for name, account in receipt.tables.items():
        yield f"  {name}: {'; '.join(table_lines(account)) or 'only earlier versions of rows'}"
    for status in ("verified", "attested", "outstanding"):
        if names := [name for name, copy in receipt.copies.items() if copy.status == status]:
            yield f"  Copies {status}: {', '.join(names)}"
    yield f"  Receipt: {receipt_path(project, receipt.erasure, '.html').as_uri()}"


def _plan(facts: dict[str, Any]) -> Iterator[str]:
    from coexist_platform.core.units import count
    from coexist_platform.erasure.receipt_page import PLACES, planned_lines

    if facts["people"]:
        yield f"To erase {count(facts['people'], facts['subject'])}, by {facts['deadline'][:10]}:"
    if facts["spellings"] > facts["people"]:
        yield f"{facts['spellings']:,} spellings of the id match."
    for table in facts["tables"]:
        yield f"{table['table']}: {planned_lines(facts, table)}"
        if found := [f"{PLACES[kind]} ({number:,})" for kind, number in table["found_in"].items()]:
            yield f"  Found in: {', '.join(found)}"
        if versions := table["file_versions"]:
            yield f"  {count(len(versions), 'Hudi file version')} to go:"
            yield from (f"    {name}" for name in versions[:_PLACES_SHOWN])
        if more := versions[_PLACES_SHOWN:]:
            yield f"    ... and {len(more):,} more, which --json lists"
    yield from _mentions(facts)
    yield from (f"{place}: nothing in the register matches." for place in facts["unmatched"])
    yield from (
        f"Erasure {n} has one of them, and is taken further." for n in facts["erased_before"]
    )
    yield from facts["doubts"]


def _mentions(facts: dict[str, Any]) -> Iterator[str]:
    from coexist_platform.core.units import count

    if mentions := facts["mentions"]:
        yield f"{count(len(mentions), 'mention')} in other rows:"
    for one in mentions[:_MENTIONS_SHOWN]:
        fate = "to be redacted" if one["redacted"] else "to be left"
        yield f"  {one['table']}, key {one['key']}, {one['column']}: {fate}"
    if more := mentions[_MENTIONS_SHOWN:]:
        yield f"  ... and {len(more):,} more, which --json lists"
    if not all(one["redacted"] for one in mentions):
        yield "  The receipt counts what is left as outstanding. --redact TABLE.COLUMN redacts it."
    for column, rows in facts["values_of_others"].items():
        yield f"{column}: {count(rows, 'row')} with the same value as somebody else's own."
    yield from (f"{table} could not be searched for mentions." for table in facts["unread"])
