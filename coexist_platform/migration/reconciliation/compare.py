"""Reconciles one table with one source: scans both, then rechecks the rows that differ."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

import pyarrow as pa

from coexist_platform.context import Context
from coexist_platform.core.arrow import plain_values, stored_schema
from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.errors import CoexistError, UsageError, describe
from coexist_platform.core.names import KEY
from coexist_platform.core.reconciliation import Reconciliation
from coexist_platform.core.values import to_json
from coexist_platform.ingest.repeated_snapshots import forget_rows_left_out
from coexist_platform.migration.processes import owners_of, process_tables
from coexist_platform.migration.reconciliation.digests import Digests
from coexist_platform.migration.reconciliation.recheck import Recheck, Suspect
from coexist_platform.migration.reconciliation.repair import repair
from coexist_platform.migration.reconciliation.scope import Scope
from coexist_platform.migration.reconciliation.source_rows import is_empty, source_rows
from coexist_platform.migration.reconciliation.totals import TotalLine, Totals
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.read.points import point_of
from coexist_platform.read.undo import rows_at

SETTLE = 10
MOST_SUSPECTS = 50_000
_MOST_SHOWN = 1000

Mending = bool | Literal["rows_left_out"]
"""Whether to repair every difference, or only to remove the rows that a snapshot has left out."""


@dataclass(frozen=True)
class Difference:
    kind: str
    key: dict[str, Any]
    source: dict[str, Any] | None
    register: dict[str, Any] | None
    repaired: bool


@dataclass(frozen=True)
class Report:
    result: Reconciliation
    differences: Sequence[Difference]
    """At most `_MOST_SHOWN`."""
    why_unreadable: dict[str, int]
    totals: Sequence[TotalLine]


def chosen(
    ctx: Context, tables: Sequence[str], source: str | None, process: str | None
) -> list[tuple[TableSpec, list[str]]]:
    """The comparisons to run. Unless tables are named, any that cannot be compared are skipped."""
    specs = ctx.project.select(tables)
    if process:
        specs = [spec for spec in process_tables(ctx.project, process) if spec in specs]
    if not tables and not process:
        fitting = [s for s in specs if not s.append_only and source in (None, *s.sources)]
        specs = fitting or specs
    if not (found := [one for spec in specs for one in comparisons(ctx, spec, source, process)]):
        cause = "There is no table with a source to compare it with."
        raise UsageError("Reconciliation", cause, "`coexist processes` lists tables and owners.")
    return found


def comparisons(
    ctx: Context, spec: TableSpec, source: str | None = None, process: str | None = None
) -> list[tuple[TableSpec, list[str]]]:
    """Pair each source with the processes to compare: by default, active sources and their own."""
    wanted = [name for name in spec.processes if process in (None, name)]
    if source:
        spec.require_source(source)
        return [(spec.through(source), wanted)] if wanted else []
    owned = (
        (one, [name for name in owned_processes(ctx, one) if name in wanted])
        for one in ctx.active_streams([spec])
    )
    return [(one, names) for one, names in owned if names]


def owned_processes(ctx: Context, spec: TableSpec) -> list[str]:
    owners = owners_of(ctx.store(spec))
    return [name for name in spec.processes if owners.of_process(name) == spec.source_name]


def reconcile(
    ctx: Context,
    spec: TableSpec,
    processes: Collection[str],
    *,
    mend: Mending = False,
    settle: float = SETTLE,
) -> Report:
    """Compare and record the result. Errors are recorded too, superseding an earlier clean run."""
    begun = Reconciliation(
        table=spec.name, source=spec.source_name, processes=tuple(processes), at=datetime.now(UTC)
    )
    try:
        report = _compare(ctx, spec, begun, mend, settle)
    except Exception as error:
        ctx.ledger.reconciliations.record(begun.but(problem=describe(error)))
        raise
    ctx.ledger.reconciliations.record(report.result)
    return report


def _compare(
    ctx: Context, spec: TableSpec, begun: Reconciliation, mend: Mending, settle: float
) -> Report:
    store = ctx.store(spec)
    commit = store.table.last_commit()
    if spec.append_only:
        cause = "It has no key to match rows by."
        raise CoexistError(f"Table {spec.name}", cause, "Reconcile the tables that have one.")
    if commit is None or not commit.checkpoint.columns:
        if not is_empty(ctx, spec):
            cause = "It has no rows yet, and its source has."
            raise CoexistError(f"Table {spec.name}", cause, "See `coexist status`.")
        return Report(begun, (), {}, ())
    checkpoint, point = commit.checkpoint, point_of(commit)
    source = source_rows(ctx, spec, checkpoint)
    scope = Scope(spec, checkpoint, owners_of(ctx.store(spec)), begun.processes, source.columns)
    totals = Totals(spec, checkpoint, [*checkpoint.key_columns, *scope.columns])

    def register() -> Iterator[pa.Table]:
        return map(scope.rows_in, rows_at(store, point, checkpoint.columns))

    digests, suspects = (
        Digests(register(), scope.columns, store.locks.folder),
        _Suspects(spec, checkpoint),
    )
    counts, unreadable = Counter[str](), Counter[str]()
    for piece in source.pieces():
        is_same = digests.match(piece.rows)
        totals.add(piece.rows.filter(is_same), source=True, register=True)
        suspects.add(others := scope.rows_in(piece.rows.filter(~is_same)))
        suspects.unreadable |= {key for key, _ in piece.unreadable}
        counts.update(
            rows=int(is_same.sum()) + len(others) + len(piece.unreadable), erased=piece.erased
        )
        unreadable.update(why for _, why in piece.unreadable)
    for rows in register() if digests.unmatched else ():
        suspects.add(rows.filter(~digests.were_matched(rows)))

    recheck = Recheck(ctx, spec, checkpoint, source, scope, settle)
    judged = [
        s
        for s in (recheck.judge(suspects.rows) if suspects.count else ())
        if s.key not in suspects.unreadable
    ]
    for side in ("source", "register"):
        if found := [row for suspect in judged if (row := getattr(suspect, side))]:
            totals.add(
                pa.concat_tables(found), source=side == "source", register=side == "register"
            )
    wrong = [suspect for suspect in judged if suspect.kind in ("missing", "extra", "different")]
    is_whole = not source.not_compared
    stream, extra = checkpoint.stream(spec.source_name), [s for s in wrong if s.kind == "extra"]
    to_mend = wrong if mend else []
    if mend == "rows_left_out":  # More would mean that this is not the connector's database.
        to_mend = extra if len(extra) <= stream.rows_left_out else []
    mended = repair(ctx, spec, checkpoint, to_mend, has_whole_rows=is_whole) if to_mend else set()
    are_gone = stream.rows_left_out and all(suspect.key in mended for suspect in extra)
    if are_gone and set(owned_processes(ctx, spec)) <= set(begun.processes):
        forget_rows_left_out(store, stream.full_snapshot)
    counts.update(suspect.kind for suspect in judged if suspect.kind != "agrees")
    result = begun.but(
        **counts,
        unreadable=unreadable.total(),
        repaired=len(mended),
        not_compared=source.not_compared,
        missing_columns=source.missing_columns,
        seconds=round((datetime.now(UTC) - begun.at).total_seconds(), 1),
    )
    shown = [
        _difference(checkpoint, source.columns, s, s.key in mended) for s in wrong[:_MOST_SHOWN]
    ]
    return Report(result, shown, dict(unreadable), list(totals.lines()))


class _Suspects:
    def __init__(self, spec: TableSpec, checkpoint: Checkpoint) -> None:
        self.count = 0
        self.unreadable: set[str | None] = set()
        self._spec = spec
        self._names = [*stored_schema(checkpoint.columns).names, KEY]
        self._pieces: list[pa.Table] = []

    @property
    def rows(self) -> pa.Table:
        return pa.concat_tables(self._pieces)

    def add(self, rows: pa.Table) -> None:
        self._pieces.append(rows.select(self._names))
        self.count += len(rows)
        if self.count + len(self.unreadable) > MOST_SUSPECTS:
            name, source = self._spec.name, self._spec.source_name
            raise CoexistError(
                f"Table {name}",
                f"More than {MOST_SUSPECTS:,} rows differ from {source}'s, too many to recheck.",
                f"Let it catch up, check how its columns are mapped, or resnapshot {name}.",
            )


def _difference(
    checkpoint: Checkpoint, readable: Sequence[Column], suspect: Suspect, is_repaired: bool
) -> Difference:
    def values(row: pa.Table, columns: Sequence[Column]) -> dict[str, Any]:
        return {c.name: to_json(plain_values(row[c.name], c.type)[0], c.type) for c in columns}

    shown = [column for column in readable if not suspect.columns or column.name in suspect.columns]
    key = values(suspect.source or suspect.register, checkpoint.key_columns)
    source, register = (row and values(row, shown) for row in (suspect.source, suspect.register))
    return Difference(suspect.kind, key, source, register, is_repaired)
