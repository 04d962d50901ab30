"""The sensor and its run, on a real Dagster instance."""

import time

import dagster as dg
import pytest

from coexist_platform.defs import drain
from coexist_platform.defs.project import project_definitions
from coexist_platform.services.drain_lock import DrainLock
from tests.support.events import Topic
from tests.support.outside import plant_duplicate


class Deployment:
    def __init__(self, site, instance):
        self.instance = instance
        self.definitions = project_definitions(site.root)
        self.job = self.definitions.resolve_job_def("drain_kafka")
        self.cursor = None

    def tick(self):
        repository = self.definitions.get_repository_def()
        sensor = repository.get_sensor_def("kafka_offsets")
        arguments = {"instance": self.instance, "repository_def": repository, "cursor": self.cursor}
        with dg.build_sensor_context(**arguments, resources=self.definitions.resources) as context:
            result = sensor.evaluate_tick(context)
        self.cursor = result.cursor
        return result

    def check(self, table, name):
        key = dg.AssetCheckKey(dg.AssetKey(table), name)
        return self.instance.get_latest_asset_check_evaluation_record(key).evaluation


@pytest.fixture
def topic(site, servers, name):
    topic = Topic(name=name)
    servers.attach(site.table(topic=name))
    servers.produce([topic.insert(id=1, name="private-value")])
    return topic


@pytest.fixture
def deployment(site, topic, tmp_path, monkeypatch):
    monkeypatch.setattr(drain, "_LONGEST_IDLE", 2)
    (home := tmp_path / "dagster").mkdir()
    with dg.DagsterInstance.local_temp(str(home), {"telemetry": {"enabled": False}}) as instance:
        yield Deployment(site, instance)


@pytest.fixture
def pass_time(monkeypatch):
    def move_clock(seconds):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + seconds)

    return move_clock


def test_the_sensor_launches_a_run_only_while_a_table_is_behind(
    site, servers, topic, deployment, tmp_path
):
    assert len(deployment.tick().run_requests) == 1
    assert deployment.job.execute_in_process(instance=deployment.instance).success
    assert deployment.tick().run_requests == []

    [record] = deployment.instance.fetch_materializations(dg.AssetKey("items"), limit=9).records
    facts = {name: value.value for name, value in record.asset_materialization.metadata.items()}
    assert (facts["dagster/row_count"], facts["lag_records"]) == (1, 0)
    assert min(facts["bytes_written"], facts["lag_seconds"]) > 0
    assert [column.name for column in facts["dagster/column_schema"].columns] == ["id", "name"]
    assert deployment.check("items", "key_uniqueness").passed

    servers.produce([topic.truncate()])
    assert len(deployment.tick().run_requests) == 1
    assert deployment.job.execute_in_process(instance=deployment.instance).success
    assert "on_truncate" in deployment.check("items", "flowing").description
    assert deployment.tick().run_requests == []
    site.table(topic=topic.name, on_truncate="ignore")
    assert len(deployment.tick().run_requests) == 1
    stored = [path.read_bytes() for path in (tmp_path / "dagster").rglob("*") if path.is_file()]
    assert b"private-value" not in b"".join(stored)


def test_materializing_catches_up_and_the_check_sees_a_planted_duplicate(site, spark, deployment):
    job = deployment.definitions.resolve_implicit_global_asset_job_def()
    assert job.execute_in_process(instance=deployment.instance).success
    assert deployment.check("items", "key_uniqueness").passed
    plant_duplicate(site, spark)
    job.execute_in_process(instance=deployment.instance)
    assert not deployment.check("items", "key_uniqueness").passed


def test_a_killed_run_is_failed_and_retried_with_back_off(site, deployment, pass_time):
    instance = deployment.instance
    run = instance.create_run_for_job(deployment.job, status=dg.DagsterRunStatus.STARTED)
    with DrainLock(site.bench.project).held():
        deployment.tick()
        pass_time(60)
        assert "A run is draining" in deployment.tick().skip_message
    assert "A run is draining" in deployment.tick().skip_message
    pass_time(20)
    assert "The last run failed" in deployment.tick().skip_message
    assert instance.get_run_by_id(run.run_id).is_failure
    pass_time(6)
    assert len(deployment.tick().run_requests) == 1

    instance.report_run_failed(instance.create_run_for_job(deployment.job))
    pass_time(6)
    assert deployment.tick().run_requests == []
    pass_time(6)
    assert len(deployment.tick().run_requests) == 1


def test_a_broken_table_file_fails_a_check_once_and_recovers(site, topic, deployment):
    (site.root / "assets" / "items.yaml").write_text("kye: [id]")
    assert [event.passed for event in deployment.tick().asset_events] == [False]
    assert deployment.tick().asset_events == []
    site.table(topic=topic.name)
    assert [event.passed for event in deployment.tick().asset_events] == [True]
