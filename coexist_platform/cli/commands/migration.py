"""processes, handover and retire."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from coexist_platform.cli.opening import project_context
from coexist_platform.cli.options import (
    HERE,
    AsJson,
    By,
    ByOrLogin,
    DryRun,
    Key,
    ProjectFolder,
    Reason,
)
from coexist_platform.cli.terminal import grid, say, visible, write, write_json

if TYPE_CHECKING:
    from coexist_platform.context import Context
    from coexist_platform.ledger.ledger import Ledger
    from coexist_platform.migration.gates import Gate
    from coexist_platform.project.ownership import Decision

Force = Annotated[bool, typer.Option("--force", help="Override the gates. It takes a --reason.")]


def processes(
    project: ProjectFolder = HERE,
    history: Annotated[bool, typer.Option("--history", help="Every decision on record.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show who owns each process, and how far the migration has come."""
    from coexist_platform.migration import processes as known

    with project_context(project) as ctx:
        if history:
            _history(ctx.ledger, as_json)
        elif as_json:
            write_json(known.processes(ctx))
        else:
            write(owners_grid(ctx))


def owners_grid(ctx: Context) -> str:
    from coexist_platform.migration import processes as known

    rows = [
        (
            *(p.process, p.owner, ", ".join(p.tables)),
            f"{p.handed_over_at:%Y-%m-%d %H:%M} UTC, by {p.handed_over_by}"
            if p.handed_over_at
            else "-",
            f"waiting at the barrier: {', '.join(p.waiting_tables)}" if p.waiting_tables else "",
        )
        for p in known.processes(ctx)
    ]
    table = grid(("PROCESS", "OWNER", "TABLES", "HANDED OVER", ""), rows)
    return f"{table}\n{visible(known.progress_summary(ctx))}"


def handover(
    process: Annotated[str, typer.Argument(metavar="PROCESS")],
    to: Annotated[str, typer.Option(metavar="SOURCE", help="The new owner.")],
    by: By = "",
    force: Force = False,
    reason: Reason = "",
    key: Key = "",
    dry_run: DryRun = False,
    project: ProjectFolder = HERE,
    as_json: AsJson = False,
) -> None:
    """Move a process to another source, if its gates pass."""
    from coexist_platform.core.signature import signed
    from coexist_platform.migration.handover import HandedOver, hand_over, handover_gates

    with project_context(project) as ctx:
        if dry_run:
            done = HandedOver(handover_gates(ctx, process, to), None)
        else:
            done = hand_over(ctx, process, to, signed(by, reason, key), force=force)
    _report(
        done.gates,
        done.handover,
        f"{to} owns {process}, from here on in each topic.",
        dry_run,
        as_json,
    )


def retire(
    source: Annotated[str, typer.Argument(metavar="SOURCE")],
    by: ByOrLogin = "",
    frozen: Annotated[
        list[str] | None, typer.Option(metavar="PROCESS", help="It keeps this, never to change.")
    ] = None,
    force: Force = False,
    reason: Reason = "",
    key: Key = "",
    dry_run: DryRun = False,
    project: ProjectFolder = HERE,
    as_json: AsJson = False,
) -> None:
    """Stop reading a source that owns nothing that still changes."""
    import getpass

    from coexist_platform.core.signature import signed
    from coexist_platform.migration import retirement

    with project_context(project) as ctx:
        if dry_run:
            done = retirement.Retired(retirement.retirement_gates(ctx, source, frozen or ()), None)
        else:
            signature = signed(by or getpass.getuser(), reason, key)
            done = retirement.retire(ctx, source, signature, frozen or (), force=force)
    _report(
        done.gates, done.retirement, f"{source} is retired. {retirement.REMINDER}", dry_run, as_json
    )


def _report(
    gates: Sequence[Gate], decision: Decision | None, outcome: str, dry_run: bool, as_json: bool
) -> None:
    if as_json:
        write_json({"gates": gates, "decision": decision and decision.model_dump(mode="json")})
    else:
        rows = [
            (gate.name, "passed" if gate.passed else "NOT PASSED", gate.message) for gate in gates
        ]
        write(grid(("GATE", "RESULT", ""), rows))
    is_done = decision is not None or (dry_run and all(gate.passed for gate in gates))
    (say if as_json else write)(visible(outcome if decision else "Nothing was changed."))
    raise typer.Exit(0 if is_done else 1)


def _history(ledger: Ledger, as_json: bool) -> None:
    from coexist_platform.project.ownership import Handover, Resolution, Retirement

    kinds: list[type[Decision]] = [Handover, Retirement, Resolution]
    decisions = sorted(
        (d for kind in kinds for d in ledger.decisions.all(kind)), key=lambda d: d.number
    )
    if as_json:
        write_json(
            [{"kind": type(d).__name__.lower(), **d.model_dump(mode="json")} for d in decisions]
        )
        return
    rows = [
        (f"{d.at:%Y-%m-%d %H:%M:%S}", d.signed.by, d.summary, d.signed.reason) for d in decisions
    ]
    write(grid(("WHEN (UTC)", "BY", "DECISION", "REASON"), rows) if rows else "None is on record.")
