"""A short `make chaos`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

FAULTS = [
    "kill ingest.journaled",
    "kill during a write",
    "cut write.returned",
    "kill compaction.scheduled",
    "kill ledger",
    "damage a file",
    "kill rebuild.old_table_gone",
    "kill erasure.rows_hidden",
    "pause kafka",
    "kill handover.recorded",
    "kill write_back.delivered",
    "kill write_back.renumbered",
]


@pytest.mark.long
def test_faults_lose_nothing_and_a_broken_writer_is_caught():
    command = [sys.executable, "-m", "tests.chaos", "--seed", "1", "--only", *FAULTS]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, check=True
    )
    report = json.loads(done.stdout)
    assert report["landed"].keys() >= set(FAULTS[3:]) - {"damage a file"}
    assert "invoices by hudi-rs: 1 only in erp, 0 only here." in report["with_a_broken_writer"]
