"""The sensor that starts ingest when Kafka's end offsets are ahead of a table's."""

import time
from itertools import takewhile

import dagster as dg
from pydantic import BaseModel

from coexist_platform.context import Context
from coexist_platform.defs.drain import GROUP_TAG, LONGEST_RUN, drain_kafka
from coexist_platform.defs.register import RegisterResource
from coexist_platform.defs.remedies import for_the_ui
from coexist_platform.defs.sensors import running_sensor, runs_here
from coexist_platform.defs.survey import Survey, survey
from coexist_platform.embedded.drain_lock import DrainLock
from coexist_platform.project.clock import is_waiting

_Status = dg.DagsterRunStatus
_UNFINISHED = [_Status.QUEUED, _Status.STARTING, _Status.STARTED, _Status.CANCELING]
_SILENCE_ALLOWED = {_Status.STARTING: 120, _Status.STARTED: 15, _Status.CANCELING: 15}
_FIRST_WAIT, _LONGEST_WAIT = 5, 300
_SOUND_RUN = 60
"""A run that lasted this many seconds before it failed resets the backoff."""


class _Cursor(BaseModel):
    """The sensor's state. Offsets are kept in the tables, where a failed run cannot move them."""

    silent_since: dict[str, float] = {}
    surveys: dict[str, Survey] = {}


@running_sensor(1, [drain_kafka])
def kafka_offsets(
    context: dg.SensorEvaluationContext, coexist_register: RegisterResource
) -> dg.SensorResult:
    """Launches `drain_kafka` for each ingest group that has a table behind its topic."""
    before, cursor = _Cursor.model_validate_json(context.cursor or "{}"), _Cursor()
    with coexist_register.opened() as ctx:
        reasons = {
            group: _reason_to_skip(context, ctx, group, before, cursor)
            for group in ctx.project.settings.ingest.group_names
        }
    # No run key: Dagster would refuse to launch it again after a failure.
    requests = [
        dg.RunRequest(job_name=drain_kafka.name, tags={GROUP_TAG: g})
        for g, reason in reasons.items()
        if not reason
    ]
    why = for_the_ui(" ".join(dict.fromkeys(map(str, reasons.values()))))
    return dg.SensorResult(
        run_requests=requests,
        skip_reason=None if requests else why,
        cursor=cursor.model_dump_json(),
    )


def _reason_to_skip(
    context: dg.SensorEvaluationContext, ctx: Context, group: str, before: _Cursor, cursor: _Cursor
) -> str | None:
    if _is_draining(context, group, ctx.drain_lock(group), before, cursor):
        return None if _needs_successor(context, group) else "A run is draining the tables."
    cursor.surveys[group], is_behind, problems = survey(
        ctx, group, before.surveys.get(group, Survey())
    )
    if not is_behind:
        return next(iter(problems), "No table has changes ready to ingest.")
    wait = _back_off(context, group)
    return f"The last run failed. The next starts in {wait:.0f} s." if wait > 0 else None


def _runs_of(
    context: dg.SensorEvaluationContext, group: str, statuses: list[_Status] | None = None
) -> dg.RunsFilter:
    return runs_here(context, drain_kafka, tags={GROUP_TAG: group}, statuses=statuses)


def _is_draining(
    context: dg.SensorEvaluationContext,
    group: str,
    lock: DrainLock,
    before: _Cursor,
    cursor: _Cursor,
) -> bool:
    """Whether the group has a live run. Marks dead and overlong runs as failed."""
    is_alive, now = False, time.time()
    for record in context.instance.get_run_records(_runs_of(context, group, _UNFINISHED)):
        run = record.dagster_run
        if run.status in _SILENCE_ALLOWED and not lock.is_taken:
            cursor.silent_since[run.run_id] = before.silent_since.get(run.run_id, now)
            if now - cursor.silent_since[run.run_id] > _SILENCE_ALLOWED[run.status]:
                context.instance.report_run_failed(run, "Its process has gone.")
                continue
        if record.start_time and now - record.start_time > 3 * LONGEST_RUN:
            context.instance.run_launcher.terminate(run.run_id)
            context.instance.report_run_failed(run, "It went on for far longer than a run should.")
            continue
        is_alive = True
    return is_alive


def _needs_successor(context: dg.SensorEvaluationContext, group: str) -> bool:
    """Whether to launch the next run now. Runs overlap, so that its startup adds no lag."""
    [newest] = context.instance.get_run_records(_runs_of(context, group), limit=1)
    is_old = newest.start_time is not None and time.time() - newest.start_time > LONGEST_RUN
    return is_old and newest.dagster_run.status == _Status.STARTED


def _back_off(context: dg.SensorEvaluationContext, group: str) -> float:
    """Seconds left to wait. The wait doubles with each failure in a row."""
    recent = context.instance.get_run_records(_runs_of(context, group), limit=8)
    in_a_row = 0
    for record in takewhile(lambda record: record.dagster_run.is_failure, recent):
        in_a_row += 1
        if record.start_time and (record.end_time or 0) - record.start_time > _SOUND_RUN:
            break
    if not in_a_row:
        return 0
    ended = recent[0].end_time or recent[0].update_timestamp.timestamp()
    until = float(ended + min(_FIRST_WAIT * 2 ** (in_a_row - 1), _LONGEST_WAIT))
    return until - time.time() if is_waiting(until, _LONGEST_WAIT) else 0
