"""Pausing a table, and letting it go on."""

from coexist_platform.ingest.outside import audit_commits
from coexist_platform.ingest.store import Write
from coexist_platform.ingest.workbench import Workbench
from coexist_platform.model.errors import StopReason, UsageError
from coexist_platform.model.table_spec import TableSpec

_NEEDS_AN_EDIT = (StopReason.SCHEMA, StopReason.LAYOUT)


def pause(bench: Workbench, spec: TableSpec) -> None:
    """Returns once any commit under way has ended, so that its rows stand still."""
    bench.ledger.conditions.pause(spec.name)
    with bench.store(spec).locked():
        pass


def resume(bench: Workbench, spec: TableSpec, *, accept: bool = False) -> None:
    """With `accept`, the table passes the stop it stands at, once."""
    condition = bench.ledger.conditions.of(spec.name)
    if accept and not condition.stop_reason:
        cause = "It is not stopped, so there is nothing to accept."
        raise UsageError(f"Table {spec.name}", cause, "Leave out --accept.")
    if accept and condition.stop_reason in _NEEDS_AN_EDIT:
        cause = "This stop cannot be accepted."
        raise UsageError(f"Table {spec.name}", cause, condition.problem or "")
    accepted = condition.stop_reason if accept else condition.accepted
    bench.ledger.conditions.resume(spec.name, accepted)


def acknowledge(bench: Workbench, spec: TableSpec) -> int:
    """Keep what other programs have written to the table. Returns how many commits that is."""
    store = bench.store(spec)
    if commits := audit_commits(store.table, bench.ledger).outside_commits:
        with store.locked() as writer:
            checkpoint = store.recounted(store.checkpoint()).doubting_sources()
            store.commit(writer, Write.progress_only(checkpoint))
        bench.ledger.audits.acknowledge(spec.name, commits)
    return commits
