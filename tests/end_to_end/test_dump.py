"""The demo on a dump, as a user runs it."""

import json
from pathlib import Path

import pytest

from coexist_platform.project.loader import load_project


@pytest.mark.long
def test_a_dump_ends_equal_and_the_project_around_it_is_left_alone(site):
    before = {path: path.read_bytes() for path in (site.root / "assets").iterdir()}
    dump = Path(__file__).parents[1] / "data" / "awkward.sql"
    report = json.loads(site.run("demo", "--sql", dump, "--duration", 0, "--json").stdout)
    rows = {table["table"]: table["register_rows"] for table in report["tables"]}
    assert (report["equal"], len(rows), rows["Ordre_Hode"], rows["bilag"]) == (True, 8, 2, 4)

    [root] = (site.root / ".coexist").glob("dump-*")
    assert {approval.by for approval in load_project(root).approvals.values()} == {"demo"}
    assert {path: path.read_bytes() for path in (site.root / "assets").iterdir()} == before
