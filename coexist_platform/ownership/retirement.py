"""Lets a source go. Its tables, their history and their consumers stay."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow.compute as pc

from coexist_platform.ingest.workbench import Workbench
from coexist_platform.journal.files import is_change
from coexist_platform.model.errors import UsageError, suggest
from coexist_platform.model.ownership import Retirement
from coexist_platform.model.signature import Signature
from coexist_platform.model.table_spec import TableSpec
from coexist_platform.ownership import gates
from coexist_platform.ownership.gates import Closed, Gate, gate
from coexist_platform.ownership.processes import owners_of, process_tables, processes
from coexist_platform.ownership.standstill import standstill

REMINDER = (
    "Stop its connector, and drop its replication slot: a slot that nothing reads keeps the "
    "database's log until its disk is full. Leave the source in the table files."
)


@dataclass(frozen=True)
class Retired:
    gates: Sequence[Gate]
    retirement: Retirement | None


def retirement_gates(bench: Workbench, source: str, frozen: Collection[str] = ()) -> list[Gate]:
    intakes = _intakes(bench, source)
    for process in frozen:
        process_tables(bench.project, process)
    return [
        gate("owns_nothing_that_changes", lambda: _owns_nothing_live(bench, source, frozen)),
        gate("drained", lambda: gates.caught_up(bench, intakes)),
        gate("no_dead_letters", lambda: gates.no_dead_letters(bench, intakes)),
    ]


def retire(
    bench: Workbench,
    source: str,
    signature: Signature,
    frozen: Collection[str] = (),
    *,
    force: bool = False,
) -> Retired:
    """Doing it again, by force, accepts the late writes so far."""
    gates.forced_past([], signature, force)
    judged, intakes = retirement_gates(bench, source, frozen), _intakes(bench, source)
    if (overridden := gates.forced_past(judged, signature, force)) is None:
        return Retired(judged, None)
    with standstill(bench, intakes) as confirm_locks:
        # What came after the gate is never read, so unless it is forced it counts as late.
        ends = gates.ends_now(bench, intakes) if force else gates.ends_read(bench, intakes)
        last = {one.name: ends[one.intake] for one in intakes}
        retirement = Retirement(signed=signature, source=source, last=last, forced_past=overridden)
        confirm_locks()
        return Retired(judged, bench.ledger.decisions.record(retirement))


def _intakes(bench: Workbench, source: str) -> list[TableSpec]:
    bench.project.require_running(lambda spec: source in spec.sources, f"retiring {source}")
    specs = sorted(bench.project.tables.values(), key=lambda spec: spec.name)
    if not (intakes := [spec.through(source) for spec in specs if source in spec.sources]):
        known = {name for spec in specs for name in spec.sources}
        raise UsageError(
            f"Source {source}", "No table takes changes from it.", suggest(source, known)
        )
    return intakes


def _owns_nothing_live(bench: Workbench, source: str, frozen: Collection[str]) -> str:
    """A process counts as changing if the source has changed its tables within their retention."""
    known = processes(bench)
    if moving := [process.process for process in known if process.waiting_tables]:
        raise Closed(f"The handover of {', '.join(moving)} has yet to reach every table.")
    kept = {p.process: (p.process, p.tables) for p in known if p.owner == source}
    for spec in _intakes(bench, source):
        for name, columns in owners_of(bench, spec).written_in_default(source).items():
            kept.setdefault(name, (f"{', '.join(columns)} in {name}", [spec.name]))
    live = [
        what
        for name, (what, tables) in kept.items()
        if name not in frozen
        if any(_has_changed(bench, bench.project.table(table), source) for table in tables)
    ]
    if live:
        raise Closed(
            f"It owns {', '.join(live)}, and has changed that lately. Hand it over, or name its "
            "process with --frozen if it is never to change again."
        )
    return (
        f"These will stay as they are: {', '.join(what for what, _ in kept.values())}."
        if kept
        else "It owns nothing."
    )


def _has_changed(bench: Workbench, spec: TableSpec, source: str) -> bool:
    store = bench.store(spec)
    written = is_change() & (pc.field("source") == source) & ~pc.field("snapshot")
    return bool(len(store.journal.entries(store.checkpoint(), written)))
