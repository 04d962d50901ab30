"""Small made-up streams, each with the rows that its source held."""

import json
import shutil
from pathlib import Path

import pytest

from coexist_platform.core.errors import TableStopped
from coexist_platform.repair import pausing

CASES = Path(__file__).parents[1] / "data" / "cases"
STOPS = {
    "shards_same_id": r"`key: \[id, __dbz__physicalTableIdentifier\]`",
    "pg_partition_truncate": "do not say which rows came from it",
}


def ingest(site, case):
    shutil.copy(CASES / case / "table.yaml", site.root / "assets" / "items.yaml")
    [events] = (p for p in (CASES / case).iterdir() if p.stem not in ("table", "expected"))
    site.approve().ingest_file(events)


def expected(case):
    return sorted(json.loads((CASES / case / "expected.json").read_text()), key=repr)


@pytest.mark.parametrize("batch_size", [1, 10**6])
@pytest.mark.parametrize("case", sorted({path.name for path in CASES.iterdir()} - {*STOPS}))
def test_a_case_gives_its_rows(empty_site, case, batch_size):
    empty_site.resources("ingest", ingest={"batch_size": batch_size})
    ingest(empty_site, case)
    assert (sorted(empty_site.rows(), key=repr), empty_site.letters()) == (expected(case), [])


@pytest.mark.parametrize("batch_size", [1, 10**6])
@pytest.mark.parametrize("case", STOPS)
def test_a_case_stops_with_its_remedy(empty_site, case, batch_size):
    empty_site.resources("ingest", ingest={"batch_size": batch_size})
    with pytest.raises(TableStopped, match=STOPS[case]):
        ingest(empty_site, case)


def test_the_key_that_the_stop_names_keeps_every_companys_rows(empty_site):
    site, case = empty_site, "shards_same_id"
    site.resources("ingest", ingest={"batch_size": 1})
    with pytest.raises(TableStopped):
        ingest(site, case)
    site.table(key=["id", "__dbz__physicalTableIdentifier"], topic=f"erp.shop.{case}").rebuild()
    site.ingest_file(CASES / case / "records.jsonl")
    assert [{"id": row["id"], "item": row["item"]} for row in site.rows()] == expected(case)


def test_accepting_a_truncate_of_unknown_rows_keeps_them_all(empty_site):
    with pytest.raises(TableStopped):
        ingest(empty_site, "pg_partition_truncate")
    pausing.resume(empty_site.ctx, empty_site.spec(), accept=True)
    ingest(empty_site, "pg_partition_truncate")
    assert len(empty_site.rows()) == 3
