"""Removes data subjects' ids from the run configurations that Dagster has stored.

Dagster has no API for editing a run, and deleting the run would delete its log too.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import dagster as dg
import sqlalchemy as sa

ERASING_JOB = "erase_people"
_RUNS = sa.table("runs", sa.column("run_id"), sa.column("run_body"))


def forget_ids(instance: dg.DagsterInstance, runs: Iterable[dg.DagsterRun]) -> None:
    if not (holding := [run.run_id for run in runs if _choices(run.run_config).get("ids")]):
        return
    storage: Any = instance.run_storage
    with storage.connect() as connection:
        engine = connection.engine
        for run_id, stored in connection.execute(
            _RUNS.select().where(_RUNS.c.run_id.in_(holding))
        ).all():
            _choices((body := json.loads(stored))["run_config"]).pop("ids", None)
            # Compare-and-swap. If the row changed meanwhile, the `erasures_due` sensor retries.
            unchanged = _RUNS.update().filter_by(run_id=run_id, run_body=stored)
            connection.execute(unchanged.values(run_body=json.dumps(body)))
    # The old row's bytes would stay in the database's files.
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        elif engine.dialect.name == "postgresql":
            connection.exec_driver_sql("VACUUM FULL runs")


def forget_own_ids(context: dg.OpExecutionContext) -> None:
    forget_ids(context.instance, [context.run])


def forget_ids_of_ended_runs(instance: dg.DagsterInstance) -> None:
    """Clean up after runs that were cancelled, or failed, before removing their own ids."""
    runs = instance.get_runs(dg.RunsFilter(job_name=ERASING_JOB))
    forget_ids(instance, (run for run in runs if run.is_finished))


def _choices(run_config: Mapping[str, Any]) -> dict[str, Any]:
    choices: dict[str, Any] = run_config.get("ops", {}).get("erase", {}).get("config", {})
    return choices
