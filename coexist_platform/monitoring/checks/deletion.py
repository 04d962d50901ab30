"""The check that erased and deleted rows leave a table's files in time, and stay out."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from coexist_platform.core.receipt import Receipt
from coexist_platform.core.units import count, format_moment, format_seconds
from coexist_platform.erasure.due import standing, undone_by_restore
from coexist_platform.erasure.receipt_page import headline
from coexist_platform.erasure.recheck import recheck_table
from coexist_platform.erasure.subjects import concerns, matcher_for
from coexist_platform.ledger.erasures import Erasure
from coexist_platform.maintenance.deadlines import PendingDeletes, pending_deletes
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.checks.verdict import Figures, Verdict
from coexist_platform.project.maintenance_spec import TIME_TO_RUN
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.stored import StoredTable


def deletion_complete(inspection: Inspection, spec: TableSpec) -> Verdict:
    """No erased or deleted row remains past its deadline, and no erased person has reappeared."""
    ctx, now = inspection.ctx, datetime.now(UTC)
    if spec.personal_data or spec.redact_mentions:
        matcher_for(ctx.store(spec), ctx.ledger.suppressions.whole())  # Validates its columns.
    found = recheck_table(ctx, spec) if inspection.thorough else set()
    erasures = [e for e in standing(ctx.ledger) if concerns(e.receipt, spec)]
    pending = [e.receipt for e in erasures if _is_pending_in(e.receipt, spec)]
    deletes = pending_deletes(ctx.store(spec), spec)
    ends = [*(_expected(receipt, spec) for receipt in pending), deletes.gone_by or now]
    figures: Figures = {
        "pending_erasures": len(pending),
        "pending_deletes": deletes.rows,
        "held_rows": sum(h.rows for e in erasures if (h := e.receipt.holds.get(spec.name))),
        "seconds_to_completion": max(0, round((max(ends) - now).total_seconds())),
        "writes_suppressed": sum(erasure.writes_suppressed for erasure in erasures),
        **_last_completion(erasures, spec),
    }
    if problem := _erasure_problem(ctx.store(spec), erasures, found):
        return Verdict(False, problem, figures)
    if deletes.oldest and now > deletes.oldest + spec.deadline:
        message = (
            f"A row that was deleted {format_seconds((now - deletes.oldest).total_seconds())} ago "
            f"may still be in the files. Check that the schedules run, or run `coexist compact "
            f"{spec.name}` and `coexist clean {spec.name}`."
        )
        return Verdict(False, message, figures)
    rest = _deletes_left(spec, deletes)
    if pending:
        doubts = [doubt for r in pending if r.last_search for doubt in r.last_search.doubts]
        by = format_moment(max(_expected(receipt, spec) for receipt in pending))
        outlook = f"Verification is blocked. {doubts[0]}" if doubts else f"To be gone by {by}."
        message = f"Pending: {_named({r.erasure for r in pending}).lower()}. {outlook} {rest}"
        return Verdict(True, message, figures, "pending")
    last = [f"Erasure {e.id}: {headline(e.receipt)}." for e in erasures[-1:]]
    return Verdict(True, " ".join(["No erasure is pending in this table.", *last, rest]), figures)


def _deletes_left(spec: TableSpec, deletes: PendingDeletes) -> str:
    """A busy table always has some, so within their deadline they are no caveat."""
    kept = f" Its history keeps deleted rows for {spec.history.written()}." if spec.history else ""
    if not deletes.gone_by:
        return f"No deleted row is waiting to leave the files.{kept}"
    rows = count(deletes.rows, "row") if deletes.rows else "Rows"
    by = format_moment(deletes.gone_by)
    return f"{rows} that the source deleted will leave the files by {by}.{kept}"


def _erasure_problem(
    store: StoredTable, erasures: Sequence[Erasure], found: set[int]
) -> str | None:
    pending = [e.receipt for e in erasures if _is_pending_in(e.receipt, store.spec)]
    back = found | {receipt.erasure for receipt in pending if receipt.state == "found_again"}
    back |= {erasure.id for erasure in undone_by_restore(store, erasures)}
    if back:
        return f"{_named(back)}: the person is here again. Run `coexist erasures reapply --now`."
    now = datetime.now(UTC)
    late = {receipt.erasure for receipt in pending if now > receipt.deadline}
    late |= {r.erasure for r in pending if not r.hidden_at and now > r.requested.at + TIME_TO_RUN}
    for erasure in erasures:
        held = erasure.receipt.holds.get(store.name)
        if held and now.date() - held.first_until > store.spec.deadline + timedelta(days=1):
            late.add(erasure.id)
    return f"{_named(late)}: overdue. Run `coexist erasures finish --now`." if late else None


def _is_pending_in(receipt: Receipt, spec: TableSpec) -> bool:
    """An erasure blocked by something outside the tables is pending in each affected table."""
    if not receipt.is_pending:
        return False
    waiting = {n for n, t in receipt.tables.items() if t.files_left or t.keys_awaiting_consumers}
    return spec.name in (waiting or receipt.tables or [spec.name])


def _expected(receipt: Receipt, spec: TableSpec) -> datetime:
    since = receipt.deadline - spec.deadline
    return min(receipt.deadline, max(since, receipt.hidden_at or since) + spec.gone_within)


def _last_completion(erasures: Sequence[Erasure], spec: TableSpec) -> Figures:
    for receipt in (erasure.receipt for erasure in reversed(erasures)):
        if receipt.gone_from_register_at and spec.name in receipt.tables:
            took = receipt.gone_from_register_at - receipt.requested.at
            return {"last_erasure_seconds": round(took.total_seconds(), 1)}
    return {}


def _named(numbers: set[int]) -> str:
    listed = ", ".join(map(str, sorted(numbers)[:10])) + (" and more" if len(numbers) > 10 else "")
    return f"Erasure{'s' * (len(numbers) > 1)} {listed}"
