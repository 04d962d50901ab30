"""Pausing a table, and letting it go on."""

from coexist_platform.ingest.outside import audit_commits
from coexist_platform.ingest.store import Write
from coexist_platform.ingest.workbench import Workbench
from coexist_platform.model.errors import StopReason, UsageError
from coexist_platform.model.table_spec import TableSpec

_NEEDS_AN_EDIT = (StopReason.SCHEMA, StopReason.LAYOUT)


def pause(bench: Workbench, spec: TableSpec) -> None:
    """Returns once any commit under way has ended, so that its rows stand still."""
    for intake in spec.intakes:
        bench.ledger.conditions.pause(intake.intake)
    with bench.store(spec).locked():
        pass


def resume(bench: Workbench, spec: TableSpec, *, accept: bool = False) -> None:
    """With `accept`, the table passes the stop it stands at, once."""
    conditions = {one.intake: bench.ledger.conditions.of(one.intake) for one in spec.intakes}
    stops = [condition for condition in conditions.values() if condition.stop_reason]
    if accept and not stops:
        cause = "It is not stopped, so there is nothing to accept."
        raise UsageError(f"Table {spec.name}", cause, "Leave out --accept.")
    for stop in stops:
        if accept and stop.stop_reason in _NEEDS_AN_EDIT:
            raise UsageError(
                f"Table {spec.name}", "This stop cannot be accepted.", stop.problem or ""
            )
    for name, condition in conditions.items():
        bench.ledger.conditions.resume(
            name, condition.stop_reason if accept else condition.accepted
        )


def acknowledge(bench: Workbench, spec: TableSpec) -> int:
    """Keep what other programs have written to the table. Returns how many commits that is."""
    store = bench.store(spec)
    if commits := audit_commits(store.table, bench.ledger).outside_commits:
        with store.locked() as writer:
            checkpoint = store.recounted(store.checkpoint()).doubting_sources()
            store.commit(writer, Write.progress_only(checkpoint))
        bench.ledger.audits.acknowledge(spec.name, commits)
    return commits
