"""Everything that Dagster needs to run one register."""

from typing import Any

import dagster as dg

from coexist_platform.defs.alerts import failed_runs, send_alerts
from coexist_platform.defs.assets import table_assets, table_checks
from coexist_platform.defs.drain import drain_kafka
from coexist_platform.defs.erasure import ERASURE_JOBS, erasure_proofs, erasures_due
from coexist_platform.defs.health import table_health
from coexist_platform.defs.history import history_pruning, prune_history
from coexist_platform.defs.jobs import JOB_TAGS
from coexist_platform.defs.maintenance import MAINTENANCE_JOBS
from coexist_platform.defs.migration import MIGRATION_JOBS
from coexist_platform.defs.offsets import kafka_offsets
from coexist_platform.defs.overview import health_check, migration_progress, overview_specs
from coexist_platform.defs.placement import Placement
from coexist_platform.defs.register import RESOURCE_KEY, RegisterResource
from coexist_platform.defs.repairs import REPAIR_JOBS
from coexist_platform.defs.schedules import schedule_of, timetables
from coexist_platform.defs.specs import table_specs, topic_specs
from coexist_platform.defs.states import table_states
from coexist_platform.defs.write_back import WRITE_BACK_JOBS
from coexist_platform.project.loader import load_project_again

JOBS = [
    drain_kafka,
    prune_history,
    *MAINTENANCE_JOBS,
    *REPAIR_JOBS,
    *WRITE_BACK_JOBS,
    *ERASURE_JOBS,
    *MIGRATION_JOBS,
]
_SENSORS = [table_health, table_states, erasures_due, migration_progress, failed_runs, send_alerts]


def register_definitions(register: RegisterResource, placement: Placement) -> dg.Definitions:
    project = load_project_again(register.project)
    specs = list(table_specs(register, project, placement))
    tables = [table_assets(specs)] if specs else []
    ingest = [_ingest_job(asset) for asset in tables]
    return dg.Definitions(
        assets=[
            *topic_specs(register, project, placement),
            *tables,
            *overview_specs(register, project, placement),
        ],
        asset_checks=[*table_checks([spec.key for spec in specs]), health_check(register)],
        jobs=[*JOBS, *ingest],
        schedules=[*map(schedule_of, timetables(project)), history_pruning, erasure_proofs],
        # An asset's page lists a sensor only if that has a job of assets.
        sensors=[kafka_offsets.with_updated_jobs([drain_kafka, *ingest]), *_SENSORS],
        resources={RESOURCE_KEY: register},
    )


def _ingest_job(tables: dg.AssetsDefinition) -> Any:
    return dg.define_asset_job(
        "ingest_tables",
        dg.AssetSelection.assets(tables).without_checks(),
        description="Catch every table up with Kafka, once.",
        executor_def=dg.in_process_executor,
        tags=JOB_TAGS,
    )
