"""Retires a source. Its tables, their history and their consumers are kept."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.errors import UsageError, suggest
from coexist_platform.core.signature import Signer
from coexist_platform.migration import gates
from coexist_platform.migration.gates import Gate, GateClosed, gate
from coexist_platform.migration.processes import owners_of, process_tables, processes
from coexist_platform.migration.table_locks import locked_tables
from coexist_platform.project.approvals_file import authorise
from coexist_platform.project.ownership import Retirement
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.journal.files import is_change
from coexist_platform.table.stored import StoredTable

REMINDER = (
    "Stop its connector, and drop its replication slot: a slot that nothing reads keeps the "
    "database's log until its disk is full. Leave the source in the table files."
)


@dataclass(frozen=True)
class Retired:
    gates: Sequence[Gate]
    retirement: Retirement | None


def retirement_gates(ctx: Context, source: str, frozen: Collection[str] = ()) -> list[Gate]:
    streams = _streams(ctx.project, source)
    for process in frozen:
        process_tables(ctx.project, process)
    return [
        gate("owns_nothing_that_changes", lambda: _owns_nothing_live(ctx, source, frozen)),
        gate("drained", lambda: gates.caught_up(ctx, streams)),
        gate("no_dead_letters", lambda: gates.no_dead_letters(ctx.ledger, streams)),
    ]


def retire(
    ctx: Context,
    source: str,
    signature: Signer,
    frozen: Collection[str] = (),
    *,
    force: bool = False,
) -> Retired:
    """Retire a source if the gates pass. Repeating it with `force` accepts late writes so far."""
    gates.forced_past([], signature, force)
    judged, streams = retirement_gates(ctx, source, frozen), _streams(ctx.project, source)
    if (overridden := gates.forced_past(judged, signature, force)) is None:
        return Retired(judged, None)
    authorise(ctx.project.root, signature, "retire", source, frozen=sorted(frozen), force=force)
    with locked_tables(ctx, streams) as confirm_locks:
        # Records that arrived after the gate are never read. Unless forced, they are late writes.
        ends = gates.ends_now(ctx, streams) if force else gates.ends_read(ctx, streams)
        last = {one.name: ends[one.stream_name] for one in streams}
        retirement = Retirement(signed=signature, source=source, last=last, forced_past=overridden)
        confirm_locks()
        return Retired(judged, ctx.ledger.decisions.record(retirement))


def _streams(project: Project, source: str) -> list[TableSpec]:
    project.require_running(lambda spec: source in spec.sources, f"retiring {source}")
    specs = sorted(project.tables.values(), key=lambda spec: spec.name)
    if not (streams := [spec.through(source) for spec in specs if source in spec.sources]):
        known = {name for spec in specs for name in spec.sources}
        raise UsageError(
            f"Source {source}", "No table takes changes from it.", suggest(source, known)
        )
    return streams


def _owns_nothing_live(ctx: Context, source: str, frozen: Collection[str]) -> str:
    """Fail if the source owns data in a table that it changed within retention, unless frozen."""
    known = processes(ctx)
    if moving := [process.process for process in known if process.waiting_tables]:
        raise GateClosed(f"The handover of {', '.join(moving)} has yet to reach every table.")
    kept = {p.process: (p.process, p.tables) for p in known if p.owner == source}
    for spec in _streams(ctx.project, source):
        for name, columns in owners_of(ctx.store(spec)).written_in_default(source).items():
            kept.setdefault(name, (f"{', '.join(columns)} in {name}", [spec.name]))
    live = [
        what
        for name, (what, tables) in kept.items()
        if name not in frozen
        if any(_has_changed(ctx.store(ctx.project.table(table)), source) for table in tables)
    ]
    if live:
        raise GateClosed(
            f"It owns {', '.join(live)}, and has changed that lately. Hand it over, or name its "
            "process with --frozen if it is never to change again."
        )
    return (
        f"These will stay as they are: {', '.join(what for what, _ in kept.values())}."
        if kept
        else "It owns nothing."
    )


def _has_changed(store: StoredTable, source: str) -> bool:
    written = is_change() & (pc.field("source") == source) & ~pc.field("snapshot")
    return bool(len(store.journal.entries(store.checkpoint(), written)))
