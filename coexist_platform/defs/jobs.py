"""Wraps a command-line operation as a Dagster job."""

from collections.abc import Callable
from typing import TypeVar

import dagster as dg

from coexist_platform.context import Context
from coexist_platform.core.errors import describe
from coexist_platform.defs.resources import (
    KafkaResource,
    SparkResource,
    StorageResource,
    context_of,
)

Choices = TypeVar("Choices", bound=dg.Config)
# Without a timeout, a run that was killed together with Dagster would stay STARTED forever.
TIME_LIMIT = {"dagster/max_runtime": str(6 * 3600)}


def command_job(
    name: str,
    description: str,
    choices: type[Choices],
    work: Callable[[dg.OpExecutionContext, Context, Choices], object],
) -> dg.JobDefinition:
    """Build a job with a single op, named after the first word of `name`."""

    @dg.op(name=name.partition("_")[0], config_schema=choices.to_fields_dict())
    def run(
        context: dg.OpExecutionContext,
        storage: StorageResource,
        kafka: KafkaResource,
        spark: SparkResource,
    ) -> None:
        with context_of(storage, kafka, spark) as ctx:
            try:
                work(context, ctx, choices(**context.op_config))
                return
            except Exception as error:
                problem = describe(error)
        # Raised outside `except`, or Dagster would also store the original error's text.
        raise dg.Failure(problem)

    @dg.job(
        name=name, description=description, executor_def=dg.in_process_executor, tags=TIME_LIMIT
    )
    def job() -> None:
        run()

    return job
