"""Moves a process to another source, for all its tables at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from coexist_platform.context import Context
from coexist_platform.core.errors import UsageError, suggest
from coexist_platform.core.signature import Signer
from coexist_platform.io.failpoints import failpoint
from coexist_platform.migration import gates
from coexist_platform.migration.gates import Gate, gate
from coexist_platform.migration.processes import process_tables, processes
from coexist_platform.migration.table_locks import locked_tables
from coexist_platform.project.approvals_file import authorise
from coexist_platform.project.ownership import Handover
from coexist_platform.project.table_spec import TableSpec


@dataclass(frozen=True)
class HandedOver:
    gates: Sequence[Gate]
    handover: Handover | None
    """None if a gate failed."""


def handover_gates(ctx: Context, process: str, to: str) -> list[Gate]:
    specs = _movable(ctx, process, to)
    reading = partial(gate, "caught_up", lambda: gates.caught_up(ctx, ctx.active_streams(specs)))
    read, written = reading(), gate("written_back", lambda: gates.written_back(ctx, specs))
    has_echoes = read.passed and any(spec.write_back_streams for spec in specs)
    return [
        reading() if has_echoes else read,
        written,
        gate("no_conflicts", lambda: gates.no_conflicts(ctx, specs)),
        *instant_gates(ctx, specs, process, to),
    ]


def instant_gates(ctx: Context, specs: Sequence[TableSpec], process: str, to: str) -> list[Gate]:
    """Those that wait for nothing, and ask no source."""
    return [
        gate("no_dead_letters", lambda: gates.no_dead_letters(ctx.ledger, specs)),
        gate("has_columns", lambda: gates.has_columns(ctx, specs, process, to)),
        gate("reconciled", lambda: gates.reconciled(ctx.ledger, specs, process, to)),
    ]


def hand_over(
    ctx: Context, process: str, to: str, signature: Signer, *, force: bool = False
) -> HandedOver:
    """Hand a process over if the gates pass. This is one ledger row, so it is atomic."""
    gates.forced_past([], signature, force)
    judged = handover_gates(ctx, process, to)
    if (overridden := gates.forced_past(judged, signature, force)) is None:
        return HandedOver(judged, None)
    authorise(ctx.project.root, signature, "handover", process, to=to, force=force)
    specs = sorted(process_tables(ctx.project, process), key=lambda spec: spec.name)
    # Without the locks, ingest could pass the barrier under the old owner before it is recorded.
    with locked_tables(ctx, specs) as confirm_locks:
        failpoint("handover.locked")
        # A join needs no barrier: it hands over where it stands, between two transactions.
        streams = [one for one in ctx.active_streams(specs) if one.source.topic]
        ends = gates.ends_now(ctx, streams)
        barrier = {
            spec.name: {
                one.source_name: ends[one.stream_name] for one in streams if one.name == spec.name
            }
            for spec in specs
        }
        handover = Handover(
            signed=signature, process=process, to=to, barrier=barrier, forced_past=overridden
        )
        # After a ledger restore, the tables may have seen higher handover numbers than it has.
        after = max(ctx.store(spec).checkpoint().handed_over_through for spec in specs)
        confirm_locks()
        handover = ctx.ledger.decisions.record(handover, at_least=after + 1)
        failpoint("handover.recorded")
    return HandedOver(judged, handover)


def _movable(ctx: Context, process: str, to: str) -> list[TableSpec]:
    specs, place = process_tables(ctx.project, process), f"Process {process}"
    for spec in specs:
        if to not in spec.sources:
            cause = f"Its table {spec.name} takes no changes from `{to}`."
            raise UsageError(place, cause, f"{suggest(to, spec.sources)} Or add it to {spec.file}.")
    if to in ctx.retired:
        raise UsageError(place, f"{to} is retired.", "Choose another source.")
    if any(known.process == process and known.owner == to for known in processes(ctx)):
        raise UsageError(place, f"{to} owns it already.", "`coexist processes` lists the owners.")
    return specs
