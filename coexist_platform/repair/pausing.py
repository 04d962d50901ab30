"""Pauses and resumes a table, and acknowledges outside commits."""

from coexist_platform.context import Context
from coexist_platform.core.errors import StopReason, UsageError
from coexist_platform.core.signature import Signature
from coexist_platform.ingest.repeated_snapshots import forget_rows_left_out
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.outside_commits import audit_commits
from coexist_platform.table.stored import Write

_NEEDS_AN_EDIT = (StopReason.SCHEMA, StopReason.LAYOUT)


def pause(
    ctx: Context, spec: TableSpec, signature: Signature, *, only_write_back: bool = False
) -> None:
    """Pauses ingest and write-back, and waits for any commit in progress to end."""
    if only_write_back and not spec.write_back_streams:
        raise UsageError(
            f"Table {spec.name}", "It has no `write_back`.", f"Run `coexist pause {spec.name}`."
        )
    for name in _flows(spec)[len(spec.sources) * only_write_back :]:
        ctx.ledger.conditions.pause(name, signature)
    with ctx.store(spec).locked():
        pass


def resume(ctx: Context, spec: TableSpec, *, accept: bool = False) -> None:
    """Resumes both. With `accept`, overrides the table's current stop, once."""
    conditions = {name: ctx.ledger.conditions.of(name) for name in _flows(spec)}
    stops = [condition for condition in conditions.values() if condition.stop_reason]
    if accept and not stops:
        cause = "It is not stopped, so there is nothing to accept."
        raise UsageError(f"Table {spec.name}", cause, f"Run `coexist resume {spec.name}`.")
    for stop in stops:
        if accept and stop.stop_reason in _NEEDS_AN_EDIT:
            raise UsageError(
                f"Table {spec.name}", "This stop cannot be accepted.", stop.problem or ""
            )
    for name, condition in conditions.items():
        ctx.ledger.conditions.resume(name, condition.stop_reason if accept else condition.accepted)


def _flows(spec: TableSpec) -> list[str]:
    """From each source, and then back to some."""
    return [
        *(s.stream_name for s in spec.streams),
        *(s.write_back_name for s in spec.write_back_streams),
    ]


def acknowledge(ctx: Context, spec: TableSpec) -> int:
    """Keeps other programs' commits, and the rows that a snapshot left out. Counts the commits."""
    store = ctx.store(spec)
    for one in spec.streams:
        if (stream := store.checkpoint().stream(one.source_name)).rows_left_out:
            forget_rows_left_out(ctx.store(one), stream.full_snapshot)
    if commits := audit_commits(store.table, ctx.ledger).outside_commits:
        with store.locked() as writer:
            checkpoint = store.recounted(store.checkpoint()).distrusting_before_images()
            store.commit(writer, Write.progress_only(checkpoint))
        ctx.ledger.audits.acknowledge(spec.name, commits)
    return commits
