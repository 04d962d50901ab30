"""Where write-back stands in a table's journal, and whether it may go on from there."""

from contextlib import AbstractContextManager
from datetime import datetime
from functools import lru_cache
from itertools import dropwhile, takewhile
from pathlib import Path

from coexist_platform.context import Context
from coexist_platform.core.errors import Outage, StopReason, TableStopped, UsageError
from coexist_platform.io.locks import Lock
from coexist_platform.ledger.write_backs import Undelivered, WriteBackCursor
from coexist_platform.project.approval import Approval
from coexist_platform.project.approvals_file import read_approvals
from coexist_platform.project.table_spec import TableSpec


def delivering(ctx: Context, spec: TableSpec, timeout: float = 60) -> AbstractContextManager[Lock]:
    """The lock of one table's write-back to one source."""
    name = f"{spec.name}.{list(spec.sources).index(spec.source_name)}.lock"
    refusal = Busy(place_of(spec), "Another process is delivering.", "Try again.")
    return ctx.ledger.database.lock(ctx.project.state_folder / "run" / "write-back" / name).holding(
        timeout, refusal
    )


class Busy(Outage):
    pass


def place_of(spec: TableSpec) -> str:
    return f"Write-back of {spec.name} to {spec.source_name}"


def require_running(ctx: Context, spec: TableSpec) -> None:
    if ctx.ledger.conditions.of(spec.write_back_name).paused:
        remedy = f"Run `coexist resume {spec.name}` first."
        raise UsageError(place_of(spec), "It is paused.", remedy)


def cursor_of(ctx: Context, spec: TableSpec) -> WriteBackCursor:
    """At first, the last change before it was approved. Turning it off and on starts it anew."""
    since_ms, stored = _turned_on_ms(ctx, spec), ctx.ledger.write_backs.cursor(spec)
    cursor = stored if stored and stored.turned_on_ms == since_ms else _first(ctx, spec, since_ms)
    if cursor.loaded_through is None:
        first = (checkpoint := ctx.store(spec).checkpoint()).stream(spec.first_source)
        if checkpoint.sequence and not (
            first.is_mid_snapshot or first.backfill in ("due", "asked")
        ):
            return cursor.but(loaded_through=checkpoint.sequence)
    return cursor


def _first(ctx: Context, spec: TableSpec, since_ms: int) -> WriteBackCursor:
    journal, committed = (store := ctx.store(spec)).journal, store.checkpoint().sequence
    last = journal.last_written_by(since_ms, committed)
    sequence = last[0] if last else journal.horizon().sequence
    return WriteBackCursor(
        turned_on_ms=since_ms,
        sequence=sequence,
        written_ms=journal.written_ms(sequence) if sequence else None,
    )


def held_back(ctx: Context, spec: TableSpec) -> list[Undelivered]:
    """The entries that have failed since it was last turned on."""
    ledger = ctx.ledger.write_backs
    stored = ledger.cursor(spec) if (held := ledger.undelivered(spec)) else None
    return held if stored and stored.turned_on_ms == _turned_on_ms(ctx, spec) else []


def moved_to(
    ctx: Context, spec: TableSpec, cursor: WriteBackCursor, sequence: int
) -> WriteBackCursor:
    written_ms = ctx.store(spec).journal.written_ms(sequence) if sequence else None
    return cursor.but(sequence=sequence, written_ms=written_ms, sending=None)


def why_lost(ctx: Context, spec: TableSpec, cursor: WriteBackCursor) -> str | None:
    """Why the journal does not go on from there, if it does not."""
    store = ctx.store(spec)
    if cursor.sequence < store.journal.horizon().sequence:
        return "Retention has removed changes that it had not delivered."
    is_ahead = cursor.sequence > store.checkpoint().sequence
    if is_ahead or moved_to(ctx, spec, cursor, cursor.sequence).written_ms != cursor.written_ms:
        return "The table has been restored since its last delivery."
    return None


def require_in_journal(ctx: Context, spec: TableSpec, cursor: WriteBackCursor) -> None:
    if cause := why_lost(ctx, spec, cursor):
        remedy = f"Run `coexist write-back {spec.name} --catch-up`."
        raise TableStopped(StopReason.EXPIRED_JOURNAL, place_of(spec), cause, remedy)


def _turned_on_ms(ctx: Context, spec: TableSpec) -> int:
    approval = ctx.project.approvals[spec.name]
    return _first_approval_ms(ctx.project.root, spec.name, spec.source_name, approval.at)


@lru_cache(maxsize=10_000)
def _first_approval_ms(root: Path, table: str, source: str, latest: datetime) -> int:
    """Of the unbroken run of approvals with `write_back` that ends with the latest."""

    def has_it(approval: object) -> bool:
        sources = approval.decisions["sources"] if isinstance(approval, Approval) else {}
        return "write_back" in sources.get(source, {})

    record = (one for one in reversed(read_approvals(root).all) if one.table == table)
    run = takewhile(has_it, dropwhile(lambda one: one.at != latest, record))
    return int([latest, *(one.at for one in run)][-1].timestamp() * 1000)
