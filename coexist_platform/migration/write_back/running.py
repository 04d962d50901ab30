"""Runs write-back for several tables, parents first: once, or for as long as ingest runs."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from threading import Event, Thread
from typing import Self

from coexist_platform.context import Context
from coexist_platform.core.errors import Reapproved, describe
from coexist_platform.migration.write_back.delivery import Deliverer, is_retry_due
from coexist_platform.migration.write_back.parents import parents_of
from coexist_platform.migration.write_back.position import Busy, cursor_of, delivering, held_back
from coexist_platform.project.table_spec import TableSpec

_LOOK_INTERVAL, _LOOK_WHILE_QUIET = 0.1, 1


@dataclass
class Outcome:
    counts: Counter[str] = field(default_factory=Counter)
    error: Exception | None = None
    is_paused: bool = False


def targets(ctx: Context, specs: Iterable[TableSpec]) -> list[TableSpec]:
    """Each table through each source that is written to, parents before their children."""
    if not (writing := {spec.name: spec for spec in specs if spec.write_back_streams}):
        return []
    parents = {
        name: {*parents_of(spec).values(), *(r.through for r in spec.personal_data)}
        & writing.keys()
        for name, spec in writing.items()
    }
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError:  # A child that comes too early is tried again.
        order = list(writing)
    return [
        one for one in ctx.active_streams(writing[str(n)] for n in order) if one.source.write_back
    ]


def is_due(ctx: Context, spec: TableSpec) -> bool:
    """Whether it has something to deliver, and is neither paused nor waiting to retry."""
    if not ctx.ledger.conditions.of(spec.write_back_name).is_ready(spec):
        return False
    cursor = cursor_of(ctx, spec)
    is_new = cursor != ctx.ledger.write_backs.cursor(spec)
    if is_new or cursor.sending or cursor.sequence != ctx.store(spec).checkpoint().sequence:
        return True
    return any(is_retry_due(spec, one) for one in held_back(ctx, spec))


class WriteBack:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self._deliverers: dict[str, Deliverer] = {}
        self._quiet: dict[str, tuple[int, float]] = {}
        """For each that had nothing more to do: where its table ended, and when to look again."""

    def drain(
        self, specs: Sequence[TableSpec], retried: Mapping[str, Collection[int]] | None = None
    ) -> dict[str, Outcome]:
        """Delivers what is waiting now, and what that sets off, such as a new row's number."""
        outcomes = {spec.write_back_name: Outcome() for spec in specs}
        ends, retried, has_moved = self._ends(specs), dict(retried or {}), True
        while has_moved:
            has_moved = False
            for spec in (s for s in specs if not outcomes[s.write_back_name].error):
                waiting = held_back(self.ctx, spec)
                again = {
                    *retried.pop(spec.write_back_name, ()),
                    *(u.sequence for u in waiting if u.may_pass),
                }
                done = self._deliver(spec, ends[spec.name], again, timeout=60)
                earlier = outcomes[spec.write_back_name].counts
                outcomes[spec.write_back_name] = replace(done, counts=earlier + done.counts)
                has_moved |= any(done.counts[name] for name in ("inserted", "updated", "deleted"))
                if done.counts["inserted"]:
                    ends = self._ends(specs)
        return outcomes

    def round(self, specs: Sequence[TableSpec]) -> dict[str, Outcome]:
        """For the tables that are ready, and that nobody else is delivering."""
        ends, outcomes = self._ends(specs), dict[str, Outcome]()
        for spec in specs:
            name, end = spec.write_back_name, ends[spec.name]
            quiet_end, until = self._quiet.get(name, (0, 0))
            if end == quiet_end and time.monotonic() < until:
                continue
            if self.ctx.ledger.conditions.of(name).is_ready(spec):
                outcomes[name] = self._deliver(spec, end, (), timeout=0, most=1)
            if name not in outcomes or not outcomes[name].counts:
                self._quiet[name] = end, time.monotonic() + _LOOK_WHILE_QUIET
        return outcomes

    def _ends(self, specs: Sequence[TableSpec]) -> dict[str, int]:
        """A child's is noted before its parent's, so that no row comes before one that it needs."""
        ends = {}
        for name, spec in {spec.name: spec for spec in reversed(specs)}.items():
            try:
                ends[name] = self.ctx.store(spec).checkpoint().sequence
            except Exception:  # The step meets it again, and records it.
                ends[name] = 0
        return ends

    def _deliver(
        self,
        spec: TableSpec,
        end: int,
        retried: Collection[int],
        timeout: float,
        most: int | None = None,
    ) -> Outcome:
        ctx, name, outcome = self.ctx, spec.write_back_name, Outcome()
        deliverer = self._deliverers.get(name)
        if not (deliverer and deliverer.ctx is ctx and deliverer.spec == spec):
            deliverer = self._deliverers[name] = Deliverer(ctx, spec)
        try:
            with delivering(ctx, spec, timeout) as lock:
                while most != 0:
                    if ctx.ledger.conditions.of(name).paused:
                        outcome.is_paused = True
                        return outcome
                    if (counts := deliverer.step(lock, end, retried)) is None:
                        break
                    outcome.counts += counts
                    retried, most = (), most and most - 1
                    if not counts["entries"]:
                        break
                ctx.ledger.conditions.record_success(name)
        except (Busy, Reapproved) as error:
            outcome.error = error if timeout else None
        except Exception as error:
            deliverer.forget_target()
            ctx.ledger.conditions.record_failure(spec, error, name)
            outcome.error = error
        return outcome


class BackgroundWriteBack:
    """Delivers in a thread of its own, so that a slow target delays no ingest."""

    def __init__(self, ctx: Context, specs: Sequence[TableSpec]) -> None:
        self._wanted, self._ending = (ctx, specs), Event()
        self._thread = Thread(target=self._run, name="write-back")
        self._problems: dict[str, str] = {}
        self._told: dict[str, str] = {}
        self._worked_at = time.monotonic()

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self._worked_at

    def tend(self, ctx: Context, specs: Sequence[TableSpec]) -> list[str]:
        """Takes the project as it is now, and returns the errors that are new."""
        self._wanted, problems = (ctx, specs), dict(self._problems)
        fresh = [text for name, text in problems.items() if self._told.get(name) != text]
        self._told = problems
        return fresh

    def _run(self) -> None:
        write_back = WriteBack(self._wanted[0])
        while not self._ending.is_set():
            write_back.ctx, specs = self._wanted
            try:
                chosen = targets(write_back.ctx, specs)
                outcomes = write_back.round(chosen)
            except Exception as error:  # The ledger may be back in a moment.
                outcomes = {"": Outcome(error=error)}
            for name, outcome in outcomes.items():
                self._problems.pop(name, None)
                self._problems |= {name: describe(outcome.error)} if outcome.error else {}
            if any(outcome.counts for outcome in outcomes.values()):
                self._worked_at = time.monotonic()
            else:
                self._ending.wait(_LOOK_INTERVAL)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.set()
        self._thread.join()
