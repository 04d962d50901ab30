"""The repair commands, as jobs to launch from the UI."""

from collections.abc import Callable
from typing import TypeVar

import dagster as dg
from pydantic import Field

from coexist_platform.core.reporter import Reporter
from coexist_platform.core.signature import signed
from coexist_platform.core.units import count
from coexist_platform.defs.jobs import Run, TableChoice, TableChoices, command_job, for_each
from coexist_platform.migration.reconciliation.left_out import due_removals, remove_rows_left_out
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.read.consumer import reset_consumer
from coexist_platform.repair import pausing
from coexist_platform.repair.backfill import backfill, can_backfill, due_backfills
from coexist_platform.repair.dead_letters import choose_letters, replay_letters
from coexist_platform.repair.rebuild import rebuild
from coexist_platform.repair.resnapshot import DEFAULT_TIMEOUT, from_source, resnapshot
from coexist_platform.sources.capture import SourceCapture

Choice = TypeVar("Choice", bound=TableChoice)


class PauseRequest(TableChoice):
    by: str = Field(default="", description="Who pauses it. By default the run is named.")
    reason: str = Field(default="", description="Why, for whoever finds it paused.")


class ResnapshotRequest(TableChoice):
    source: str = Field(default="", description="By default, its owner.")
    timeout: int = Field(default=DEFAULT_TIMEOUT, description="Seconds to wait for the rows.")


class ResetRequest(TableChoices):
    consumer: str


def table_job(
    verb: str, description: str, choice: type[Choice], work: Callable[[Run, TableSpec, Choice], str]
) -> dg.JobDefinition:
    """A job on one table. `work` says what it has done."""

    def on_the_table(run: Run, asked: Choice) -> None:
        spec = run.ctx.project.table(asked.table)
        try:
            run.say(f"{spec.name}: {work(run, spec, asked)}")
        finally:
            run.refresh_checks([spec.name])

    return command_job(f"{verb}_table", description, choice, on_the_table)


def _pause(run: Run, spec: TableSpec, asked: PauseRequest) -> str:
    by = asked.by or f"Dagster's run {run.dagster.run.run_id[:8]}"
    pausing.pause(run.ctx, spec, signed(by, asked.reason))
    return f"Paused. Run `coexist resume {spec.name}` before Kafka drops the changes that wait."


def _resume(run: Run, spec: TableSpec, _: TableChoice) -> str:
    pausing.resume(run.ctx, spec)
    return "It goes on."


def _accept(run: Run, spec: TableSpec, _: TableChoice) -> str:
    pausing.resume(run.ctx, spec, accept=True)
    return "It goes on, past the change that stopped it."


def _resnapshot(run: Run, spec: TableSpec, asked: ResnapshotRequest) -> str:
    stream = from_source(run.ctx.store(spec), asked.source or None)
    done = resnapshot(run.ctx, stream, asked.timeout, Reporter())
    return f"{count(done.rows_sent, 'row')} sent again, {done.rows_removed:,} removed."


def _acknowledge(run: Run, spec: TableSpec, _: TableChoice) -> str:
    return f"{count(pausing.acknowledge(run.ctx, spec), 'outside commit')} acknowledged."


def _rebuild(run: Run, spec: TableSpec, _: TableChoice) -> str:
    return f"{count(rebuild(run.ctx, spec).rows, 'row')} copied."


def _replay(run: Run, spec: TableSpec, _: TableChoice) -> str:
    outcomes = replay_letters(run.ctx, choose_letters(run.ctx, tables=[spec.name]))
    return (
        f"{', '.join(f'{n:,} {outcome}' for outcome, n in outcomes.items()) or 'No dead letters'}."
    )


def _backfill(run: Run, asked: TableChoices) -> None:
    ctx = run.ctx
    due = {spec.stream_name: spec for spec in due_backfills(ctx, ctx.project.select(asked.tables))}

    def one(stream: str) -> None:
        if can_backfill(ctx, spec := due[stream], SourceCapture(ctx.sources, spec.source_name)):
            backfill(ctx, spec, DEFAULT_TIMEOUT, Reporter())
            run.say(f"{spec.name} is backfilled.")

    try:
        _remove_deleted(run, asked)
    finally:
        for_each(due, one)


def _remove_deleted(run: Run, asked: TableChoices) -> None:
    ctx = run.ctx
    due = {spec.stream_name: spec for spec in due_removals(ctx, ctx.project.select(asked.tables))}

    def one(stream: str) -> None:
        rows = remove_rows_left_out(ctx, spec := due[stream])
        run.say(f"{spec.name}: {count(rows, 'row')} removed, which the source has deleted.")
        run.refresh_checks([spec.name], "flowing", "reconciled")

    for_each(due, one)


def _reset(run: Run, asked: ResetRequest) -> None:
    names = [spec.name for spec in run.ctx.project.select(asked.tables)] if asked.tables else None
    tables = reset_consumer(run.ctx.ledger.consumers, asked.consumer, names)
    run.say(f"{asked.consumer} will start from a snapshot in: {', '.join(tables) or 'no table'}.")
    run.refresh_checks((t for t in tables if t in run.ctx.project.tables), "consumers")


backfill_tables = command_job(
    "backfill_tables",
    "Get the older rows of new tables and columns, and the deletes that a connector has missed.",
    TableChoices,
    _backfill,
)

REPAIR_JOBS = [
    backfill_tables,
    table_job("pause", "Pause ingest and write-back for one table.", PauseRequest, _pause),
    table_job("resume", "Let a paused or stopped table go on.", TableChoice, _resume),
    table_job("accept", "Accept, once, the change that stopped a table.", TableChoice, _accept),
    table_job(
        "resnapshot",
        "Have the source send a table again, then remove the rows it no longer has.",
        ResnapshotRequest,
        _resnapshot,
    ),
    table_job(
        "acknowledge",
        "Keep what other programs have written to a table, and rows that a snapshot left out.",
        TableChoice,
        _acknowledge,
    ),
    table_job(
        "rebuild", "Copy a table into the layout that its file now gives.", TableChoice, _rebuild
    ),
    table_job("replay", "Try a table's dead letters again.", TableChoice, _replay),
    command_job(
        "reset_consumer", "Have a consumer start again from a snapshot.", ResetRequest, _reset
    ),
]
