"""The whole migration, as a user plays it."""

import json
import subprocess

import pytest

from coexist_platform.demo.story import stage
from coexist_platform.demo.story.acts import ACTS
from tests.support.site import COEXIST


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_register_is_right_at_each_stage(tmp_path):
    command = [*COEXIST, "demo", "--story", "--json"]
    done = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True)
    assert [act["stage"] for act in json.loads(done.stdout)] == list(ACTS)

    def told(*arguments):
        command = [*COEXIST, *arguments, "--json", "--project", tmp_path / ".coexist" / "story"]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    owners = {process["process"]: process["owner"] for process in told("processes")}
    assert owners == {"customer-master": "crm", "contact": "crm", "sales": "crm", "invoices": "erp"}
    history = told("processes", "--history")
    assert [d["to"] for d in history if d.get("process") == "sales"] == ["crm", "erp", "crm"]
    assert not any(decision.get("forced_past") for decision in history)
    assert {s["table"]: s["state"] for s in told("status")}["invoices"] == "retired"


@pytest.mark.parametrize("stored", [{}, {1: {"phone": "2"}}, {1: {"phone": "1"}, 2: {}}])
def test_a_stage_is_not_right_with_a_row_missing_wrong_or_extra(stored):
    assert not stage._has_just(stored, {1: {"phone": "1"}})
