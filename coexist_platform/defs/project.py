"""Builds a project's Dagster code location from the built-in and the user's definitions."""

import os
import sys
from pathlib import Path

import dagster as dg

from coexist_platform.defs.alerts import failed_runs, send_alerts
from coexist_platform.defs.assets import table_assets, table_checks, table_names, topic_assets
from coexist_platform.defs.drain import drain_kafka
from coexist_platform.defs.erasure import ERASURE_JOBS, erasure_proofs, erasures_due
from coexist_platform.defs.health import table_health
from coexist_platform.defs.history import history_pruning, prune_history
from coexist_platform.defs.maintenance import (
    check_tables,
    clean_tables,
    compact_tables,
    maintenance_schedules,
    publish_tables,
)
from coexist_platform.defs.migration import MIGRATION_JOBS, migration_asset, migration_progress
from coexist_platform.defs.repairs import REPAIR_JOBS
from coexist_platform.defs.resources import KafkaResource, SparkResource, StorageResource
from coexist_platform.defs.sensor import kafka_offsets
from coexist_platform.defs.user_code import user_definitions
from coexist_platform.defs.write_back import WRITE_BACK_JOBS
from coexist_platform.embedded.dagster import PROJECT_VARIABLE
from coexist_platform.project.loader import load_project


def project_definitions(folder: Path | None = None) -> dg.Definitions:
    project = load_project(folder or _project_folder())
    root, has_tables = str(project.root), bool(table_names(project))
    theirs = user_definitions(project.root)
    ours = dg.Definitions(
        assets=[*topic_assets(project), table_assets(project), *migration_asset(project)]
        if has_tables
        else [],
        asset_checks=table_checks(project),
        jobs=[
            drain_kafka,
            compact_tables,
            clean_tables,
            publish_tables,
            check_tables,
            prune_history,
            *REPAIR_JOBS,
            *WRITE_BACK_JOBS,
            *ERASURE_JOBS,
            *MIGRATION_JOBS,
        ],
        schedules=[*maintenance_schedules(project), history_pruning, erasure_proofs],
        sensors=[
            kafka_offsets,
            table_health,
            erasures_due,
            migration_progress,
            failed_runs,
            send_alerts,
        ],
        resources={
            "storage": StorageResource(project=root),
            "kafka": KafkaResource(project=root),
            "spark": SparkResource(project=root),
        },
        # A process for each step would cost several seconds apiece.
        executor=None if theirs.executor else dg.in_process_executor,
    )
    return dg.Definitions.merge(ours, theirs)


def _project_folder() -> Path:
    if named := os.environ.get(PROJECT_VARIABLE):
        return Path(named)
    # Dagster puts a location's `working_directory` first on sys.path, but does not chdir to it.
    candidates = (Path(sys.path[0]), Path.cwd())
    return next((folder for folder in candidates if (folder / "assets").is_dir()), Path.cwd())
