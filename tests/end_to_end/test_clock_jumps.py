"""The commands, and the Spark that they share, under a clock that jumps either way."""

import json
import os
import subprocess
import time

import hudi
import pyarrow as pa
import pytest

from coexist_platform import Register
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.spark import SparkAccess
from tests.support.clock import LIBRARY, Clock
from tests.support.events import write_capture
from tests.support.replica import Replica, listed, rows_of

DAY = 86_400


@pytest.mark.skipif(not LIBRARY, reason="libfaketime is not installed")
def test_each_change_is_committed_once_and_history_and_cursors_survive(
    site, topic, tmp_path, monkeypatch
):
    def run(*arguments):
        command = [*clock.command, *map(str, arguments)]
        return subprocess.check_output(command, cwd=site.root, timeout=200)

    clock, replica, table = Clock(tmp_path / "clock"), Replica(), Register(site.root).table("items")
    clock.set(0), topic.insert(id=0, name="first")
    with SparkAccess(site.ctx.project, Reporter()) as spark:
        with monkeypatch.context() as patch:
            patch.setattr("os.environ", os.environ | clock.java_environment), spark.start()
        for number, ahead in enumerate([0, -20, 30 * DAY, 0, -DAY], start=1):
            clock.set(ahead), time.sleep(2)
            topic.update(id=0, name=str(number)), topic.insert(id=number)
            events = write_capture(tmp_path / "events.jsonl", topic.records)
            [told] = json.loads(run("ingest", "--events", events, "--json"))
            run("clean"), replica.follow(table, "copy", images=True)
            plain = pa.Table.from_batches(hudi.HudiTable(str(table.path)).read())
            assert (told["commits"], len(plain), replica.rows) == (1, number + 1, rows_of(table))
            assert replica.rows[0]["name"] == str(number)
    assert len(listed(table.changes(images=True))) == len(topic.records)
