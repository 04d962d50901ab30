"""Gates: the preconditions for handing over a process or retiring a source."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError, UsageError, describe
from coexist_platform.core.records import TopicExtent
from coexist_platform.core.signature import Signature
from coexist_platform.core.units import count, format_duration, format_seconds
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.migration.conflicts import open_conflicts
from coexist_platform.migration.write_back.status import write_back_statuses
from coexist_platform.project.maintenance_spec import SLOWEST_PACE
from coexist_platform.project.ownership import Handover, Offsets
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.connect import Connector
from coexist_platform.table.journal.conflicts import NUMBER

FRESH_FOR = timedelta(hours=24)
_TIMEOUT = 30
_ECHO_SECONDS = 2


@dataclass(frozen=True)
class Gate:
    name: str
    passed: bool
    message: str


class GateClosed(Exception):
    """Raised with the reason that a gate fails."""


def gate(name: str, look: Callable[[], str]) -> Gate:
    """Evaluate a gate. An unexpected error counts as a failure."""
    try:
        return Gate(name, True, look())
    except GateClosed as closed:
        return Gate(name, False, str(closed))
    except Exception as error:
        return Gate(name, False, f"It cannot be evaluated. {describe(error)}")


def forced_past(gates: Sequence[Gate], signature: Signature, force: bool) -> tuple[str, ...] | None:
    """The failed gates that `force` overrides, or None if a gate fails without `force`."""
    if force and not signature.reason:
        raise UsageError("--force", "An override goes on the record.", "Give --reason TEXT.")
    closed = tuple(f"{gate.name}: {gate.message}" for gate in gates if not gate.passed)
    return None if closed and not force else closed


def caught_up(ctx: Context, streams: Sequence[TableSpec]) -> str:
    """Require ingest to reach Kafka's current end offsets, waiting briefly if it is running."""
    for level in ctx.with_inputs(streams):
        _require_read(ctx, level)
    return "Every record in Kafka has been read."


def _require_read(ctx: Context, streams: Sequence[TableSpec]) -> None:
    seen = ctx.look(streams)
    for error in (error for error in seen.values() if isinstance(error, CoexistError)):
        raise error
    for source in dict.fromkeys(one.source_name for one in streams if one.source.topic):
        given = ctx.project.source(source)
        connector = Connector.of(source, ctx.sources.settings(source))
        if connector and (given.connect or connector.exists()) and (failure := connector.failure()):
            raise GateClosed(f"The connector {connector.name} is {failure}.")

    def behind() -> list[str]:
        reached = ((one, ctx.store(one).checkpoint().stream(one.source_name)) for one in streams)
        return [
            f"{one.name} is {count(extent.lag(stream.offsets), 'record')} behind {one.source_name}"
            for one, stream in reached
            if isinstance(extent := seen[one.stream_name], TopicExtent)
            and not stream.has_passed(extent)
        ]

    if late := _awaited(ctx, behind):
        raise GateClosed(f"{'; '.join(late)}. Run `coexist ingest`, or see `coexist status`.")


def written_back(ctx: Context, specs: Sequence[TableSpec]) -> str:
    """Require each target to have what it is owed, since it may be about to own that."""
    if not (targets := [one for spec in specs for one in spec.write_back_streams]):
        return "No source is written to."
    ends = {spec.name: ctx.store(spec).checkpoint().sequence for spec in specs}

    def problems() -> list[str]:
        found = ((s, one) for s in specs for one in write_back_statuses(ctx, s, ends[s.name]))
        return [
            f"{s.name}: {one.summary}" for s, one in found if one.waiting or one.needs_attention
        ]

    if left := _awaited(ctx, problems):
        raise GateClosed(f"{' '.join(left)} Run `coexist write-back`, or see `coexist status`.")
    # An echo that came after the handover would count as the new owner's write.
    times = [one.at for target in targets for one in ctx.ledger.write_backs.deliveries(target, 1)]
    time.sleep(min(_ECHO_SECONDS, max(0, max(times, default=0) + _ECHO_SECONDS - time.time())))
    return "Every change has been delivered."


def no_conflicts(ctx: Context, specs: Sequence[TableSpec]) -> str:
    """Require no open conflicts. Any that arrive during the wait may be echoes, and are ignored."""

    def numbers(spec: TableSpec) -> set[int]:
        return set(open_conflicts(ctx.store(spec))[1][NUMBER].to_pylist())

    first = {spec.name: numbers(spec) for spec in specs}

    def left() -> list[str]:
        counts = ((spec.name, len(first[spec.name] & numbers(spec))) for spec in specs)
        return [f"{name} has {count(number, 'open conflict')}" for name, number in counts if number]

    if still := _awaited(ctx, left):
        remedy = "`coexist conflicts` lists them, and `coexist conflicts resolve` keeps one side."
        raise GateClosed(f"{'; '.join(still)}. {remedy}")
    return "None is open."


def no_dead_letters(ledger: Ledger, specs: Sequence[TableSpec]) -> str:
    counts = ledger.dead_letters.open_counts()
    if names := [
        f"{s.name} has {count(counts[s.name], 'dead letter')}" for s in specs if s.name in counts
    ]:
        raise GateClosed(f"{'; '.join(names)}. Run `coexist dead-letters replay`.")
    return "There are no dead letters."


def has_columns(ctx: Context, specs: Sequence[TableSpec], process: str, source: str) -> str:
    """Require the new owner to send the process's columns. Reconciliation would miss a gap."""
    for spec in specs:
        checkpoint = ctx.store(spec).checkpoint()
        sent = [checkpoint.column(name) for name in checkpoint.stream(source).columns]
        named = (name for part in spec.parts if part.process == process for name in part.columns)
        if lacking := [name for name in named if checkpoint.column(name) not in sent]:
            raise GateClosed(
                f"{source} has not sent `{lacking[0]}`. Map it under `columns` in {spec.file}."
            )
    return f"{source} sends each column that the process names."


def reconciled(ledger: Ledger, specs: Sequence[TableSpec], process: str, source: str) -> str:
    remedy, now = (
        f"Run `coexist reconcile --process {process} --source {source}`.",
        datetime.now(UTC),
    )
    moves = [h.at for h in ledger.decisions.all(Handover) if h.process == process]
    times = []
    for spec in specs:
        last = ledger.reconciliations.latest(spec.name, source, process)
        if last is None or last.at < max([now - FRESH_FOR, *moves]):
            since = "since its last handover, and " * bool(moves)
            raise GateClosed(
                f"{spec.name} has not been reconciled {since}"
                f"within {format_duration(FRESH_FOR)}. {remedy}"
            )
        if not last.is_clean:
            raise GateClosed(f"{spec.name}: {last.summary} Mend that. {remedy}")
        times.append(last.at)
    return f"Clean against {source}, {format_seconds((now - min(times)).total_seconds())} ago."


def ends_read(ctx: Context, streams: Sequence[TableSpec]) -> dict[str, Offsets]:
    reached = {
        one.stream_name: ctx.store(one).checkpoint().stream(one.source_name) for one in streams
    }
    return {name: Offsets(topic_id=s.topic_id, ends=s.offsets) for name, s in reached.items()}


def ends_now(ctx: Context, streams: Sequence[TableSpec]) -> dict[str, Offsets]:
    """Kafka's end offsets, or the table's own if Kafka is unreachable (only when forced)."""
    seen = ((n, e) for n, e in ctx.sources.look(streams).items() if isinstance(e, TopicExtent))
    return ends_read(ctx, streams) | {n: Offsets(topic_id=e.topic_id, ends=e.ends) for n, e in seen}


def _awaited(ctx: Context, problems: Callable[[], list[str]]) -> list[str]:
    deadline = time.monotonic() + _TIMEOUT + SLOWEST_PACE.total_seconds()
    while (found := problems()) and ctx.is_draining() and time.monotonic() < deadline:
        time.sleep(0.25)
    return found
