"""Makes a job of something that the command line does too."""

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
# Dagster then fails a run that was killed along with it, which would otherwise stay started.
TIME_LIMIT = {"dagster/max_runtime": str(6 * 3600)}


def command_job(
    name: str,
    description: str,
    choices: type[Choices],
    work: Callable[[dg.OpExecutionContext, Context, Choices], object],
) -> dg.JobDefinition:
    """Its one op is named by the first word of its name."""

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
        # Raised out here, or Dagster would store the first error's own text along with it.
        raise dg.Failure(problem)

    @dg.job(
        name=name, description=description, executor_def=dg.in_process_executor, tags=TIME_LIMIT
    )
    def job() -> None:
        run()

    return job
