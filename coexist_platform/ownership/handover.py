"""Moves a process to another source, for all its tables at once."""

from collections.abc import Sequence
from dataclasses import dataclass

from coexist_platform.config.failure_points import passing
from coexist_platform.ingest.workbench import Workbench
from coexist_platform.model.errors import UsageError, suggest
from coexist_platform.model.ownership import Handover
from coexist_platform.model.signature import Signature
from coexist_platform.model.table_spec import TableSpec
from coexist_platform.ownership import gates
from coexist_platform.ownership.gates import Gate, gate
from coexist_platform.ownership.processes import process_tables, processes
from coexist_platform.ownership.standstill import standstill


@dataclass(frozen=True)
class HandedOver:
    gates: Sequence[Gate]
    handover: Handover | None
    """None if a gate stood in the way."""


def handover_gates(bench: Workbench, process: str, to: str) -> list[Gate]:
    specs = _movable(bench, process, to)
    return [
        gate("caught_up", lambda: gates.caught_up(bench, bench.flowing_into(specs))),
        gate("no_conflicts", lambda: gates.no_conflicts(bench, specs)),
        gate("no_dead_letters", lambda: gates.no_dead_letters(bench, specs)),
        gate("has_columns", lambda: gates.has_columns(bench, specs, process, to)),
        gate("reconciled", lambda: gates.reconciled(bench, specs, process, to)),
    ]


def hand_over(
    bench: Workbench, process: str, to: str, signature: Signature, *, force: bool = False
) -> HandedOver:
    """It is one row in the ledger, so a kill leaves it either done or not begun."""
    gates.forced_past([], signature, force)
    judged = handover_gates(bench, process, to)
    if (overridden := gates.forced_past(judged, signature, force)) is None:
        return HandedOver(judged, None)
    specs = sorted(process_tables(bench.project, process), key=lambda spec: spec.name)
    # Or ingest could pass these offsets, under the old owner, before they are recorded.
    with standstill(bench, specs) as confirm_locks:
        passing("handover.locked")
        ends = gates.ends_now(bench, intakes := bench.flowing_into(specs))
        barrier = {
            spec.name: {
                one.source_name: ends[one.intake] for one in intakes if one.name == spec.name
            }
            for spec in specs
        }
        handover = Handover(
            signed=signature, process=process, to=to, barrier=barrier, forced_past=overridden
        )
        # The tables' numbers are the higher if the ledger has been restored.
        after = max(bench.store(spec).checkpoint().handed_over_through for spec in specs)
        confirm_locks()
        handover = bench.ledger.decisions.record(handover, at_least=after + 1)
        passing("handover.recorded")
    return HandedOver(judged, handover)


def _movable(bench: Workbench, process: str, to: str) -> list[TableSpec]:
    specs, place = process_tables(bench.project, process), f"Process {process}"
    for spec in specs:
        if to not in spec.sources:
            cause = f"Its table {spec.name} takes no changes from `{to}`."
            raise UsageError(place, cause, f"{suggest(to, spec.sources)} Or add it to {spec.file}.")
    if to in bench.ledger.decisions.retired():
        raise UsageError(place, f"{to} is retired.", "Choose another source.")
    if any(known.process == process and known.owner == to for known in processes(bench)):
        raise UsageError(place, f"{to} owns it already.", "`coexist processes` lists the owners.")
    return specs
