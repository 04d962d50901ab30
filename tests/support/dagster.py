"""A project's definitions on a real Dagster instance, with ticks given by hand."""

import asyncio
from contextlib import contextmanager

import dagster as dg
from dagster._core.loader import LoadingContextForTest
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteRepositoryOrigin

from coexist_platform.defs.project import project_definitions
from coexist_platform.defs.register import RESOURCE_KEY
from coexist_platform.defs.sensors import LOCATION_TAG
from coexist_platform.monitoring.checks.catalog import CHECKS

COLOURS = {"WARN": "yellow", "ERROR": "red"}


class Deployment:
    def __init__(self, definitions, instance):
        self.instance = instance
        self.definitions = definitions
        self.repository = definitions.get_repository_def()
        self.job = definitions.resolve_job_def("drain_kafka")
        self._cursors = {}

    def tick(self, sensor="kafka_offsets"):
        with dg.build_sensor_context(
            **self._context(), cursor=self._cursors.get(sensor)
        ) as context:
            result = self.repository.get_sensor_def(sensor).evaluate_tick(context)
        self._cursors[sensor] = result.cursor
        for event in result.asset_events:
            self.instance.report_runless_asset_event(event)
        return result

    def fire(self, schedule):
        with dg.build_schedule_context(**self._context()) as context:
            return self.repository.get_schedule_def(schedule).evaluate_tick(context)

    def launch(self, job, request=None, location="__repository__@here"):
        return self.definitions.resolve_job_def(job).execute_in_process(
            request and request.run_config,
            instance=self.instance,
            tags={LOCATION_TAG: location},
            raise_on_error=False,
        )

    def run(self, job, **config):
        """As from the Launchpad."""
        op = {job.partition("_")[0]: {"config": config}}
        return self.launch(job, dg.RunRequest(run_config={"ops": op}))

    def materialize(self, *tables):
        job = self.definitions.resolve_implicit_global_asset_job_def()
        keys = list(map(dg.AssetKey, tables)) or None
        return job.execute_in_process(
            instance=self.instance, asset_selection=keys, raise_on_error=False
        )

    def log(self, result):
        """The run's messages and errors."""
        entries = self.instance.all_logs(result.run_id)
        failures = [
            event.step_failure_data.error.message for event in result.get_step_failure_events()
        ]
        return "\n".join(
            [*(entry.user_message for entry in entries if not entry.dagster_event), *failures]
        )

    def metadata(self, *key):
        event = self.instance.get_latest_materialization_event(dg.AssetKey(key))
        return {name: value.value for name, value in event.asset_materialization.metadata.items()}

    def looks(self, table, checks=CHECKS):
        """Each check as the UI shows it, by Dagster's own rule for what is current."""

        async def look(name):
            key = dg.AssetCheckKey(dg.AssetKey(table.split("/")), name)
            record = self.instance.get_latest_asset_check_evaluation_record(key)
            if not (
                record
                and await record.targets_latest_materialization(
                    LoadingContextForTest(self.instance)
                )
            ):
                return "not evaluated"
            if record.status.name == "PLANNED":
                return "skipped"
            return "green" if record.evaluation.passed else COLOURS[record.evaluation.severity.name]

        return {name: asyncio.run(look(name)) for name in checks}

    def create_run(self, **facts):
        return self.instance.create_run_for_job(self.job, tags=self.job.tags, **facts)

    def queue(self, job, request):
        """As the daemon does with what a tick asks for."""
        job = self.definitions.resolve_job_def(job)
        location = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("here"), "project")
        return self.instance.create_run_for_job(
            job,
            run_config=request.run_config,
            status=dg.DagsterRunStatus.QUEUED,
            tags={**job.run_tags, **request.tags},
            remote_job_origin=location.get_job_origin(job.name),
        )

    def check(self, table, name):
        key = dg.AssetCheckKey(dg.AssetKey(table), name)
        return self.instance.get_latest_asset_check_evaluation_record(key).evaluation

    def _context(self):
        resources = {RESOURCE_KEY: self.definitions.resources[RESOURCE_KEY]}
        return {
            "instance": self.instance,
            "repository_def": self.repository,
            "resources": resources,
        }


@contextmanager
def deployed(site, home, *more_definitions, definitions=None):
    home.mkdir()
    definitions = dg.Definitions.merge(
        definitions or project_definitions(site.root), *more_definitions
    )
    with dg.DagsterInstance.local_temp(str(home), {"telemetry": {"enabled": False}}) as instance:
        yield Deployment(definitions, instance)
