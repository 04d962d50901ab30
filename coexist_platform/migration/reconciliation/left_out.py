"""Removes the rows that a repeated snapshot lacks, if the source's database lacks them too."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError
from coexist_platform.ingest.repeated_snapshots import count_rows_left_out
from coexist_platform.migration.reconciliation.compare import SETTLE, owned_processes, reconcile
from coexist_platform.project.clock import is_waiting
from coexist_platform.project.table_spec import TableSpec

_REST = 3600
"""After a comparison that has not settled it."""


def due_removals(ctx: Context, specs: Iterable[TableSpec]) -> Iterator[TableSpec]:
    """Each table through each source that has left rows out, and whose database can be asked."""
    for spec in ctx.active_streams(specs):
        with suppress(CoexistError, OSError):  # `files_intact` tells of it.
            stream = ctx.store(spec).checkpoint().stream(spec.source_name)
            if (last := stream.full_snapshot) and (
                stream.rows_left_out or stream.has_rows_to_count
            ):
                is_paused = ctx.ledger.conditions.of(spec.stream_name).paused
                can_ask = ctx.sources.database(spec.source_name) and not is_paused
                if can_ask and not _was_just_compared(ctx, spec, last.start.time_ms):
                    yield spec


def remove_rows_left_out(ctx: Context, spec: TableSpec, settle: float = SETTLE) -> int:
    count_rows_left_out(store := ctx.store(spec))
    if not store.checkpoint().stream(spec.source_name).rows_left_out:
        return 0
    report = reconcile(
        ctx, spec, owned_processes(ctx, spec) or spec.processes, mend="rows_left_out", settle=settle
    )
    return report.result.repaired


def _was_just_compared(ctx: Context, spec: TableSpec, since_ms: int) -> bool:
    latest = partial(ctx.ledger.reconciliations.latest, spec.name, spec.source_name)
    times = (one.at.timestamp() for one in map(latest, spec.processes) if one)
    return any(at * 1000 > since_ms and is_waiting(at + _REST, _REST) for at in times)
