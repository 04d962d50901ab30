"""A project's definitions on a real Dagster instance, with ticks given by hand."""

from contextlib import contextmanager

import dagster as dg
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteRepositoryOrigin

from coexist_platform.defs.project import project_definitions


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

    def launch(self, job, request=None):
        return self.definitions.resolve_job_def(job).execute_in_process(
            request and request.run_config, instance=self.instance, raise_on_error=False
        )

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
        resources = {name: self.definitions.resources[name] for name in ("storage", "kafka")}
        return {
            "instance": self.instance,
            "repository_def": self.repository,
            "resources": resources,
        }


@contextmanager
def deployed(site, home, *more_definitions):
    home.mkdir()
    definitions = dg.Definitions.merge(project_definitions(site.root), *more_definitions)
    with dg.DagsterInstance.local_temp(str(home), {"telemetry": {"enabled": False}}) as instance:
        yield Deployment(definitions, instance)
