"""Wraps a command-line operation as a Dagster job."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import dagster as dg
from pydantic import Field

from coexist_platform.context import Context
from coexist_platform.core.errors import describe
from coexist_platform.defs.register import RegisterResource
from coexist_platform.defs.remedies import for_the_ui
from coexist_platform.defs.shown_checks import refresh_checks

Choices = TypeVar("Choices", bound=dg.Config)
OURS = {"coexist/register": "true"}
"""Tells the register's runs from those of the team whose code location it is in."""
# Without a timeout, a run that was killed together with Dagster would stay STARTED forever.
JOB_TAGS = OURS | {"dagster/max_runtime": str(6 * 3600)}


class TableChoice(dg.Config):
    table: str = Field(description="The table's name, as in assets/.")


class TableChoices(dg.Config):
    tables: list[str] = Field(default=[], description="Names or patterns. By default, all.")


class Signed(dg.Config):
    by: str = Field(description="Who decides this.")
    reason: str = Field(default="", description="For the record, such as a case number.")


class Problems(Exception):
    """What went wrong in each of several tables, in words that are safe to log."""


@dataclass(frozen=True)
class Run:
    """What a job's work is given."""

    dagster: dg.OpExecutionContext
    register: RegisterResource
    ctx: Context

    def say(self, message: str) -> None:
        self.dagster.log.info(for_the_ui(message))

    def warn(self, message: str) -> None:
        self.dagster.log.warning(for_the_ui(message))

    def observe(self, key: dg.AssetKey, metadata: dict[str, Any], about: str | None = None) -> None:
        self.dagster.log_event(dg.AssetObservation(key, about, metadata))

    def refresh_checks(self, tables: Iterable[str], *checks: str) -> None:
        """So that the UI shows what the job has done by the time that it ends."""
        refresh_checks(self.dagster.instance, self.register, self.ctx, list(tables), checks)


def command_job(
    name: str,
    description: str,
    choices: type[Choices],
    work: Callable[[Run, Choices], object],
    first: Callable[[dg.OpExecutionContext], None] | None = None,
) -> dg.JobDefinition:
    """A job with a single op, which its configuration calls by the first word of `name`.

    `first` runs even if the project cannot be opened.
    """

    # An op's own name has to be unique in its code location, which may be a team's.
    @dg.op(name=f"coexist_{name}", config_schema=choices.to_fields_dict(), out=dg.Out(dg.Nothing))
    def op(context: dg.OpExecutionContext, coexist_register: RegisterResource) -> Iterator[Any]:
        problem = None
        try:
            if first:
                first(context)
            with coexist_register.opened() as ctx:
                work(Run(context, coexist_register, ctx), choices(**context.op_config))
        except Exception as error:
            problem = "\n".join(error.args) if isinstance(error, Problems) else describe(error)
        # Dagster drops the events that are logged and not yet yielded when an op fails.
        yield from context.consume_events()
        if problem:
            # Raised outside `except`, or Dagster would also store the original error's text.
            raise dg.Failure(for_the_ui(problem))
        yield dg.Output(None)

    @dg.job(name=name, description=description, executor_def=dg.in_process_executor, tags=JOB_TAGS)
    def job() -> None:
        op.alias(name.partition("_")[0])()

    return job


def for_each(tables: Iterable[str], work: Callable[[str], object]) -> None:
    """One table's trouble does not keep the others from their turn."""
    problems = []
    for table in tables:
        try:
            work(table)
        except Exception as error:
            problems.append(f"{table}: {describe(error)}")
    if problems:
        raise Problems(*problems)


def run_request(
    job: dg.JobDefinition, tables: list[str], tags: dict[str, str] | None = None
) -> dg.RunRequest:
    config = {"ops": {job.nodes[0].name: {"config": {"tables": tables}}}}
    return dg.RunRequest(run_config=config, job_name=job.name, tags=tags)
