"""Background compaction and cleaning during ingest, for tables that outgrow their schedules."""

from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from coexist_platform.context import Context
from coexist_platform.core.errors import describe
from coexist_platform.maintenance.cleaning import LONGEST_TIMELINE, clean
from coexist_platform.maintenance.compaction import LARGEST_IN_BACKGROUND, compact
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.hudi.timeline import active_instants

_COMMITS_BETWEEN_LOOKS = 10


def maintain_in_background(ctx: Context, spec: TableSpec) -> None:
    """Bound the number of log files and the length of the timeline."""
    table = (store := ctx.store(spec)).table
    if store.locks.is_held("servicing"):
        return
    pending = {plan.time for plan in table.pending("compaction")}
    spends = ctx.ledger.spending.last_day(spec.name)
    if sum(spend.size for spend in spends if spend.instant in pending) <= LARGEST_IN_BACKGROUND:
        compact(ctx, spec, background=True)
    instants = active_instants(table.path)
    if sum(instant.is_write for instant in instants) > LONGEST_TIMELINE:
        clean(ctx, spec)


class BackgroundMaintenance:
    """Compacts and cleans one table at a time."""

    def __init__(self) -> None:
        self._worker = ThreadPoolExecutor(1, "maintenance")
        self._commits: Counter[str] = Counter()
        self._looks: dict[str, Future[None]] = {}
        self._problems: dict[str, str | None] = {}

    @property
    def is_busy(self) -> bool:
        return not all(look.done() for look in self._looks.values())

    def tend(self, ctx: Context, committed: Iterable[tuple[TableSpec, int]]) -> list[str]:
        """Takes each table's count of new commits, starts due work, and returns new errors."""
        fresh = []
        for table in [table for table, look in self._looks.items() if look.done()]:
            error = self._looks.pop(table).exception()
            problem = f"{table}: {describe(error)}" if error else None
            fresh += [problem] if problem and problem != self._problems.get(table) else []
            self._problems[table] = problem
        for spec, commits in committed:
            if commits and spec.name not in self._looks:
                self._commits[spec.name] -= commits
                if self._commits[spec.name] <= 0:
                    between = min(_COMMITS_BETWEEN_LOOKS, spec.compaction.max_log_files // 2)
                    self._commits[spec.name] = between
                    self._looks[spec.name] = self._worker.submit(maintain_in_background, ctx, spec)
        return fresh

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.shutdown(cancel_futures=True)
