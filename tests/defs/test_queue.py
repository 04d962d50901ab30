"""Dagster's queue of runs, on a machine that is too busy to empty it."""

import dagster as dg
from dagster._daemon.run_coordinator import QueuedRunCoordinatorDaemon

from tests.support.dagster import deployed


def test_ingest_is_launched_before_maintenance_that_was_queued_earlier(site, tmp_path):
    with deployed(site, tmp_path / "home") as deployment:
        for job in ("compact_tables", "clean_tables", "drain_kafka"):
            deployment.queue(job, dg.RunRequest())
        queued = deployment.instance.get_runs(ascending=True)
        in_turn = QueuedRunCoordinatorDaemon(1)._priority_sort(queued)
    assert [run.job_name for run in in_turn] == ["drain_kafka", "compact_tables", "clean_tables"]


def test_a_schedule_leaves_out_the_tables_that_it_has_queued(site, tmp_path):
    def asked():
        requests = deployment.fire("full_checks").run_requests
        return [request.run_config["ops"]["check"]["config"]["tables"] for request in requests]

    with deployed(site, tmp_path / "home") as deployment:
        run = deployment.queue("check_tables", *deployment.fire("full_checks").run_requests)
        assert deployment.fire("full_checks").skip_message == "The last run is still queued."
        site.table("later")
        assert asked() == [["later"]]
        deployment.instance.report_run_canceled(run)
        assert asked() == [["items", "later"]]
