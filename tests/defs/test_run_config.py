"""No id that was given to `erase_people` stays in Dagster's storage."""

import dagster as dg
import pytest

from tests.support.dagster import deployed
from tests.support.engines import paths_holding

NUMBER = 24_125_912_345


@pytest.fixture
def dagster(site, tmp_path):
    site.table(personal_data={"subject": "customer", "by": "id"})
    with deployed(site, tmp_path / "dagster") as deployment:
        yield deployment


def request(**choices):
    asked = {"subject": "customer", "by": "Kari", "ids": [NUMBER], "anyway": True} | choices
    return dg.RunRequest(run_config={"ops": {"erase": {"config": asked}}})


@pytest.mark.parametrize("choices", [{}, {"dry_run": True}, {"subject": "nobody"}])
def test_a_run_takes_them_out_however_it_ends(dagster, tmp_path, choices):
    result = dagster.launch("erase_people", request(**choices))
    stored = dagster.instance.get_run_by_id(result.run_id)
    assert (result.success, "Kari" in str(stored.run_config)) == ("subject" not in choices, True)
    assert paths_holding(tmp_path / "dagster", str(NUMBER)) == []


def test_the_sensor_takes_them_out_of_a_run_that_never_started(dagster, tmp_path):
    run = dagster.queue("erase_people", request())
    dagster.tick("erasures_due")
    assert paths_holding(tmp_path / "dagster", str(NUMBER)) != []
    dagster.instance.report_run_canceled(run), dagster.tick("erasures_due")
    assert paths_holding(tmp_path / "dagster", str(NUMBER)) == []
