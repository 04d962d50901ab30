"""The sensor and its run, on a real Dagster instance."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import dagster as dg
import pytest

from coexist_platform.context import Context
from coexist_platform.defs import assets, drain, survey
from coexist_platform.ingest.catch_up import catch_up
from tests.support.dagster import deployed
from tests.support.events import Topic
from tests.support.outside import plant_duplicate
from tests.support.site import eventually


@pytest.fixture
def topic(site, servers, name):
    topic = Topic(name=name)
    servers.attach(site.table(topic=name), connect=None)
    servers.produce([topic.insert(id=1, name="private-value")])
    return topic


@pytest.fixture
def deployment(site, topic, tmp_path, monkeypatch):
    monkeypatch.setattr(drain, "_LONGEST_IDLE", 2)
    with deployed(site, tmp_path / "dagster") as deployment:
        yield deployment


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
    plant_duplicate(site.root, spark)
    job.execute_in_process(instance=deployment.instance)
    assert not deployment.check("items", "key_uniqueness").passed


def test_a_killed_run_is_failed_and_retried_with_back_off(site, deployment, pass_time):
    instance = deployment.instance
    run = deployment.create_run(status=dg.DagsterRunStatus.STARTED)
    with site.ctx.drain_lock().held():
        deployment.tick()
        pass_time(60)
        assert "A run is draining" in deployment.tick().skip_message
    assert "A run is draining" in deployment.tick().skip_message
    pass_time(20)
    assert "The last run failed" in deployment.tick().skip_message
    assert instance.get_run_by_id(run.run_id).is_failure
    pass_time(6)
    assert len(deployment.tick().run_requests) == 1

    instance.report_run_failed(deployment.create_run())
    pass_time(6)
    assert deployment.tick().run_requests == []
    pass_time(6)
    assert len(deployment.tick().run_requests) == 1


def test_the_next_run_is_launched_beside_an_old_one_and_takes_over(site, deployment, pass_time):
    instance, lock = deployment.instance, site.ctx.drain_lock()
    run = deployment.create_run()
    instance.report_dagster_event(dg.DagsterEvent("PIPELINE_START", "drain_kafka"), run.run_id)
    with ThreadPoolExecutor(1) as old_run, ExitStack() as holding:
        old_run.submit(holding.enter_context, lock.held()).result()
        assert deployment.tick().run_requests == []
        pass_time(drain.LONGEST_RUN + 1)
        assert len(deployment.tick().run_requests) == 1
        old_run.submit(eventually, lambda: lock.has_successor)
        rows_before = old_run.submit(lambda: site.store().checkpoint().rows)
        old_run.submit(lock.hand_over)
        assert deployment.job.execute_in_process(instance=instance).success
        assert (rows_before.result(), site.store().checkpoint().rows) == (0, 1)
        assert not old_run.submit(lock.is_with_another_run).result()
        assert lock.is_taken


def test_each_group_of_tables_has_a_run_of_its_own(site, topic, deployment):
    def requested():
        return [request.tags[drain.GROUP_TAG] for request in deployment.tick().run_requests]

    (
        site.table("copies", topic=topic.name),
        site.resources("groups", ingest={"groups": {"large": ["copies"]}}),
    )
    assert requested() == ["default", "large"]
    tags, instance = {drain.GROUP_TAG: "large"}, deployment.instance
    assert deployment.job.execute_in_process(instance=instance, tags=tags).success
    assert (len(site.values("copies")), site.values(), requested()) == (1, [], ["default"])


def test_a_broken_table_file_fails_its_checks_once_and_recovers(site, topic, deployment):
    def looks():
        deployment.tick("table_health")
        return set(deployment.looks("items").values())

    assert looks() == {"green", "yellow"}
    (site.root / "assets" / "items.yaml").write_text("kye: [id]")
    assert ("red" in looks(), deployment.looks("items")["approved"]) == (True, "red")
    assert deployment.tick("table_health").asset_events == []
    site.table(topic=topic.name)
    assert looks() == {"green", "yellow"}


def test_a_paused_table_is_not_materialized_and_gives_its_real_lag(
    site, servers, topic, deployment
):
    site.catch_up(), deployment.run("pause_table", table="items", by="Kari")
    servers.produce([topic.insert(id=2), topic.insert(id=3)])
    result = deployment.materialize()
    [observed] = result.asset_observations_for_node("register_tables")
    assert (result.success, result.get_asset_materialization_events()) == (False, [])
    assert ("paused by Kari" in deployment.log(result), observed.metadata["lag_records"].value) == (
        True,
        2,
    )
    looks = deployment.looks("items")
    assert (looks["flowing"], set(looks.values())) == ("yellow", {"green", "yellow"})


def test_one_paused_table_does_not_fail_a_run_for_all(site, topic, tmp_path):
    with deployed(site.table("copies", topic=topic.name), tmp_path / "both") as deployment:
        deployment.run("pause_table", table="items")
        assert deployment.materialize().success
        assert deployment.metadata("copies")["dagster/row_count"] == 1
        for table in ("items", "copies"):
            assert set(deployment.looks(table).values()) == {"green", "yellow"}


@pytest.mark.parametrize("with_checks", [False, True])
def test_every_check_is_current_after_a_materialization(site, deployment, monkeypatch, with_checks):
    def with_a_sensors_tick(*arguments):
        deployment.tick("table_health")
        return catch_up(*arguments)

    monkeypatch.setattr(assets, "catch_up", with_a_sensors_tick)
    assert (deployment.materialize() if with_checks else deployment.launch("ingest_tables")).success
    assert deployment.metadata("items")["dagster/row_count"] == 1
    assert set(deployment.looks("items").values()) == {"green", "yellow"}


def test_a_quiet_tables_keys_are_read_again_after_an_outside_commit(
    site, spark, deployment, pass_time
):
    site.catch_up()
    for is_planted in (False, True):
        if is_planted:
            plant_duplicate(site.root, spark)
        [request] = deployment.tick("table_health").run_requests
        assert deployment.launch("check_tables", request).success
        assert deployment.check("items", "key_uniqueness").passed != is_planted
        assert deployment.check("items", "outside_commits").passed != is_planted
        pass_time(600)
        assert deployment.tick("table_health").run_requests == []


def test_schedules_launch_maintenance_only_when_it_is_due(site, servers, topic, deployment):
    site.table(topic=topic.name, retention="0s").catch_up()
    servers.produce([topic.update(id=1, name="b")])
    site.catch_up()
    for schedule, job in [
        ("compaction", "compact_tables"),
        ("cleaning", "clean_tables"),
    ]:
        [request] = deployment.fire(schedule).run_requests
        assert deployment.launch(job, request).success
        assert deployment.fire(schedule).skip_message == "Nothing is due."
    assert (site.values(), list(site.store().table.path.glob(".*.log.*"))) == ([(1, "b")], [])


def test_a_commit_interval_lets_changes_gather(site, servers, topic, deployment, pass_time):
    site.table(topic=topic.name, commit_interval="1h").catch_up()
    servers.produce([topic.insert(id=2), topic.insert(id=3)])
    assert deployment.tick().run_requests == []
    assert deployment.job.execute_in_process(instance=deployment.instance).success
    assert len(site.values()) == 1
    pass_time(3601)
    assert len(deployment.tick().run_requests) == 1
    assert deployment.job.execute_in_process(instance=deployment.instance).success
    assert (len(site.values()), len(list(site.store().journal.all_files()))) == (3, 2)


def test_a_run_that_had_been_working_is_followed_after_the_shortest_wait(deployment, pass_time):
    instance = deployment.instance
    for _ in range(6):
        instance.report_run_failed(deployment.create_run())
    run = deployment.create_run()
    instance.report_dagster_event(dg.DagsterEvent("PIPELINE_START", "drain_kafka"), run.run_id)
    pass_time(100), instance.report_run_failed(run), pass_time(6)
    assert len(deployment.tick().run_requests) == 1


def test_among_idle_tables_the_sensor_reads_a_few_and_misses_no_work(
    site, servers, topic, deployment, monkeypatch
):
    monkeypatch.setattr(survey, "_READ_IN_ROTATION", 1)
    for table in ("a", "b", "items"):
        site.table(table, topic=topic.name, commit_interval="0s")
    site.catch_up()
    read, store = [], Context.store
    monkeypatch.setattr(Context, "store", lambda ctx, s: read.append(s.name) or store(ctx, s))
    assert not any(deployment.tick().run_requests for _ in range(3))
    assert read == ["a", "b", "items", "a", "b"]

    servers.produce([topic.insert(id=2, name="new")])
    assert deployment.tick().run_requests
    site.catch_up()
    assert not deployment.tick().run_requests
    for folder in site.ctx.store(site.spec("b")).folders:
        shutil.rmtree(folder)
    assert [bool(deployment.tick().run_requests) for _ in range(2)] == [False, True]
