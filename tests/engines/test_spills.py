"""Rows that a merge has put aside stay in the project, where an erasure reaches them."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from coexist_platform.embedded.scratch import scratch_folder
from coexist_platform.embedded.server import Server
from coexist_platform.erasure.operations import verify
from coexist_platform.project.locations import spills_folder
from tests.support.engines import wait_for
from tests.support.people import SECRET, People

KILLED_READER = """
import os
from coexist_platform.project.loader import load_project
from coexist_platform.table.hudi import table

table.for_rust = lambda _: {"hoodie.memory.merge.max.size": "1"}
stored = table.HudiTable.of(load_project("."), "customers")
for piece in stored.scan(stored.last_commit().checkpoint.columns):
    if any(files for _, _, files in os.walk(".coexist/spill")):
        os.kill(os.getpid(), 9)
"""


def test_what_a_killed_reader_has_spilled_is_searched_and_cleared(empty_site, tmp_path):
    site, people = empty_site, People(empty_site, ("customers",))
    people.customers.update(id=7, name=SECRET), people.ingest()
    (elsewhere := tmp_path / "tmp").mkdir()
    command = [sys.executable, "-c", KILLED_READER]
    killed = subprocess.run(command, cwd=site.root, env={"TMPDIR": str(elsewhere)}, check=False)
    spills = spills_folder(site.ctx.project)
    assert (killed.returncode, list(elsewhere.iterdir())) == (-9, [])
    left = shutil.copytree(spills, tmp_path / "left")

    assert (site.erase(7, now=True).receipts[0].state, list(spills.iterdir())) == ("gone", [])
    shutil.copytree(left, spills, dirs_exist_ok=True)
    [outcome] = site.erasing(verify)
    assert {place.kind for place in outcome.findings.traces[1]} == {"spark_scratch"}


def test_sparks_merges_spill_into_its_scratch_folder(site, host, spark, topic):
    def spills():
        for file in Server.of(host, "spark").process().open_files():
            seen.update([Path(file.path)] if "hudi-BITCASK" in file.path else [])

    site.table(hudi_options={"hoodie.memory.merge.max.size": "1"}, type="copy_on_write")
    site.ingest(topic.snapshot(*({"id": n} for n in range(2000))))
    seen = set()
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(site.ingest, [topic.update(id=n, name="b") for n in range(2000)])
        wait_for(lambda: spills() or writing.done())
    assert {path.is_relative_to(scratch_folder(host)) for path in seen} == {True}
