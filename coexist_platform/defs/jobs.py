"""Makes a job of something that the command line does too."""

from collections.abc import Callable
from typing import TypeVar

import dagster as dg

from coexist_platform.defs.resources import (
    KafkaResource,
    SparkResource,
    StorageResource,
    workbench_of,
)
from coexist_platform.ingest.workbench import Workbench
from coexist_platform.model.errors import describe

Choices = TypeVar("Choices", bound=dg.Config)
# Dagster then fails a run that was killed along with it, which would otherwise stay started.
TIME_LIMIT = {"dagster/max_runtime": str(6 * 3600)}


def command_job(
    name: str,
    description: str,
    choices: type[Choices],
    work: Callable[[dg.OpExecutionContext, Workbench, Choices], object],
) -> dg.JobDefinition:
    """Its one op is named by the first word of its name."""

    @dg.op(name=name.partition("_")[0], config_schema=choices.to_fields_dict())
    def run(
        context: dg.OpExecutionContext,
        storage: StorageResource,
        kafka: KafkaResource,
        spark: SparkResource,
    ) -> None:
        with workbench_of(storage, kafka, spark) as bench:
            try:
                work(context, bench, choices(**context.op_config))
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
