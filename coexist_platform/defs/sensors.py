"""What the register's sensors have in common."""

from collections.abc import Callable, Sequence
from inspect import cleandoc
from typing import Any

import dagster as dg

LOCATION_TAG = ".dagster/repository"


def running_sensor(
    seconds: int, jobs: Sequence[dg.JobDefinition] | None = None
) -> Callable[[Callable[..., Any]], dg.SensorDefinition]:
    """It is on by default, and the UI shows its docstring."""
    return lambda tick: dg.sensor(
        description=cleandoc(tick.__doc__ or ""),
        minimum_interval_seconds=seconds,
        jobs=jobs,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )(tick)


def runs_here(
    context: dg.SensorEvaluationContext, job: dg.JobDefinition, **filters: Any
) -> dg.RunsFilter:
    """Another register on the same Dagster instance has jobs of the same names."""
    origin, tags = context.code_location_origin, filters.pop("tags", {})
    if origin:
        tags |= {LOCATION_TAG: f"{context.repository_name}@{origin.location_name}"}
    return dg.RunsFilter(job_name=job.name, tags=tags, **filters)
