"""How far each target is behind, and what has failed."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError, describe
from coexist_platform.core.units import count, format_seconds
from coexist_platform.ledger.write_backs import Undelivered
from coexist_platform.migration.write_back.owed import is_owed_to
from coexist_platform.migration.write_back.position import cursor_of, held_back, require_in_journal
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.journal.files import WRITTEN

_EXPIRED = "Retention has removed its values, so only a catch-up can deliver them."
_FIELDS = ("sequence", "op", "source", "snapshot", "erased", WRITTEN)


@dataclass(frozen=True)
class WriteBackStatus:
    source: str
    waiting: int = 0
    """Other sources' changes that it has yet to look at, or that wait for another row."""
    lag_seconds: float = 0
    failures: int = 0
    is_paused: bool = False
    problem: str | None = None
    pause: str | None = None
    """By whom and why."""

    @property
    def needs_attention(self) -> bool:
        return bool(self.failures or self.is_paused or self.problem)

    @property
    def summary(self) -> str:
        parts = [f"is {self.pause}"] if self.is_paused else []
        if self.waiting:
            oldest = format_seconds(self.lag_seconds)
            parts.append(f"has {count(self.waiting, 'change')} waiting, the oldest for {oldest}")
        if self.failures:
            parts.append(f"has {count(self.failures, 'failure')} in `coexist deliveries`")
        told = " and ".join(parts) or "is up to date"
        return self.problem or f"Write-back to {self.source} {told}."


def undelivered(ctx: Context, spec: TableSpec) -> list[Undelivered]:
    """Without those that have been erased from the journal."""
    if not (held := held_back(ctx, spec)):
        return []
    horizon, kept = ctx.store(spec).journal.horizon().sequence, keys_of(ctx, spec, held)
    expired = [
        Undelivered(u.sequence, f"{u.cause} {_EXPIRED}", False, u.at, u.tried_at)
        for u in held
        if u.sequence <= horizon
    ]
    return expired + [one for one in held if one.sequence in kept]


def keys_of(ctx: Context, spec: TableSpec, held: Sequence[Undelivered]) -> dict[int, str]:
    """For each of those entries that the journal still has."""
    store, is_held = ctx.store(spec), pc.field("sequence").isin([one.sequence for one in held])
    entries = store.journal.entries(
        store.checkpoint(), is_held & is_owed_to(spec.source_name), held[0].sequence - 1
    )
    return dict(zip(entries["sequence"].to_pylist(), entries["key"].to_pylist(), strict=True))


def write_back_statuses(
    ctx: Context, spec: TableSpec, through: int | None = None
) -> list[WriteBackStatus]:
    """Of the changes up to that sequence, or of all."""
    return [
        _status(ctx.uncached(), one, through)
        for one in spec.write_back_streams
        if one.source_name not in ctx.retired
    ]


def _status(ctx: Context, spec: TableSpec, through: int | None) -> WriteBackStatus:
    condition, store = ctx.ledger.conditions.of(spec.write_back_name), ctx.store(spec)
    now = time.time()
    try:
        require_in_journal(ctx, spec, cursor := cursor_of(ctx, spec))
        end = store.checkpoint().sequence if through is None else through
        is_owed = is_owed_to(spec.source_name, cursor.loaded_through)
        pieces = store.journal.between(min(cursor.sequence, end), end, _FIELDS, is_owed)
        sizes = [(len(entries), entries[WRITTEN][0].as_py() / 1000) for entries in pieces]
        held = undelivered(ctx, spec)
    except (CoexistError, OSError) as error:
        problem = describe(error)
        return WriteBackStatus(spec.source_name, is_paused=condition.paused, problem=problem)
    young = [(1, u.at) for u in held if u.may_pass and now - u.at < spec.echo_wait.total_seconds()]
    oldest = min((at for _, at in (*sizes, *young)), default=now)
    return WriteBackStatus(
        spec.source_name,
        sum(size for size, _ in (*sizes, *young)),
        round(max(0, now - oldest), 1),
        len(held) - len(young),
        condition.paused,
        condition.problem,
        condition.pause if condition.paused else None,
    )
