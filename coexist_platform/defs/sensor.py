"""The sensor that starts ingest when Kafka's end offsets are ahead of a table's."""

import time
from itertools import takewhile

import dagster as dg
from pydantic import BaseModel

from coexist_platform.context import Context
from coexist_platform.defs.drain import GROUP_TAG, LONGEST_RUN, drain_kafka
from coexist_platform.defs.resources import KafkaResource, StorageResource, context_of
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


@dg.sensor(
    job=drain_kafka, minimum_interval_seconds=1, default_status=dg.DefaultSensorStatus.RUNNING
)
def kafka_offsets(
    context: dg.SensorEvaluationContext, storage: StorageResource, kafka: KafkaResource
) -> dg.SensorResult:
    """Launches an ingest run for each group that has a table behind its topic."""
    before, cursor = _Cursor.model_validate_json(context.cursor or "{}"), _Cursor()
    with context_of(storage, kafka) as ctx:
        reasons = {
            group: _reason_to_skip(context.instance, ctx, group, before, cursor)
            for group in ctx.project.settings.ingest.group_names
        }
    # No run key: Dagster would refuse to launch it again after a failure.
    requests = [dg.RunRequest(tags={GROUP_TAG: g}) for g, reason in reasons.items() if not reason]
    return dg.SensorResult(
        run_requests=requests,
        skip_reason=None if requests else " ".join(dict.fromkeys(map(str, reasons.values()))),
        cursor=cursor.model_dump_json(),
    )


def _reason_to_skip(
    instance: dg.DagsterInstance, ctx: Context, group: str, before: _Cursor, cursor: _Cursor
) -> str | None:
    if _is_draining(instance, group, ctx.drain_lock(group), before, cursor):
        return None if _needs_successor(instance, group) else "A run is draining the tables."
    cursor.surveys[group], is_behind, problems = survey(
        ctx, group, before.surveys.get(group, Survey())
    )
    if not is_behind:
        return next(iter(problems), "No table has changes ready to ingest.")
    wait = _back_off(instance, group)
    return f"The last run failed. The next starts in {wait:.0f} s." if wait > 0 else None


def _runs_of(group: str, statuses: list[_Status] | None = None) -> dg.RunsFilter:
    return dg.RunsFilter(job_name=drain_kafka.name, tags={GROUP_TAG: group}, statuses=statuses)


def _is_draining(
    instance: dg.DagsterInstance, group: str, lock: DrainLock, before: _Cursor, cursor: _Cursor
) -> bool:
    """Whether the group has a live run. Marks dead and overlong runs as failed."""
    is_alive, now = False, time.time()
    for record in instance.get_run_records(_runs_of(group, _UNFINISHED)):
        run = record.dagster_run
        if run.status in _SILENCE_ALLOWED and not lock.is_taken:
            cursor.silent_since[run.run_id] = before.silent_since.get(run.run_id, now)
            if now - cursor.silent_since[run.run_id] > _SILENCE_ALLOWED[run.status]:
                instance.report_run_failed(run, "Its process has gone.")
                continue
        if record.start_time and now - record.start_time > 3 * LONGEST_RUN:
            instance.run_launcher.terminate(run.run_id)
            instance.report_run_failed(run, "It went on for far longer than a run should.")
            continue
        is_alive = True
    return is_alive


def _needs_successor(instance: dg.DagsterInstance, group: str) -> bool:
    """Whether to launch the next run now. Runs overlap, so that its startup adds no lag."""
    [newest] = instance.get_run_records(_runs_of(group), limit=1)
    is_old = newest.start_time is not None and time.time() - newest.start_time > LONGEST_RUN
    return is_old and newest.dagster_run.status == _Status.STARTED


def _back_off(instance: dg.DagsterInstance, group: str) -> float:
    """Seconds left to wait. The wait doubles with each failure in a row."""
    recent = instance.get_run_records(_runs_of(group), limit=8)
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
