import json

import pytest

from coexist_platform.core.checkpoint import Stream
from coexist_platform.core.errors import UsageError
from coexist_platform.repair.resnapshot import collections_of
from coexist_platform.sources.debezium.snapshots import SnapshotRequest
from tests.sources.debezium.test_audit import ours


def notify(request, kind, **facts):
    request.hear({"aggregate_type": "Initial Snapshot", "type": kind, "additional_data": facts})


def scanned(request, name, rows, **facts):
    notify(
        request,
        "TABLE_SCAN_COMPLETED",
        scanned_collection=name,
        status="SUCCEEDED",
        total_rows_scanned=rows,
        **facts,
    )


@pytest.mark.parametrize(
    ("names", "database"), [({}, "ERP"), ({"database.pdb.name": "PDB1"}, "PDB1")]
)
def test_oracle_is_asked_for_a_table_by_its_database_too(names, database):
    request = SnapshotRequest.of(
        ["APP.ITEMS"], "erp", ours("oracle") | {"database.dbname": "ERP"} | names
    )
    assert json.loads(request.signal()[1])["data"]["data-collections"] == [
        rf"{database}\.APP\.ITEMS"
    ]
    scanned(request, f"{database}.APP.ITEMS", "3")
    assert request.rows_sent == 3


def test_a_snapshot_ends_with_its_own_tables_and_not_with_anothers():
    request = SnapshotRequest.of(["north.items", "south.items"], "erp", ours("mariadb"))
    scanned(request, "north.others", "9")
    notify(request, "COMPLETED")
    scanned(request, "north.items", "1")
    assert request.rows_sent is None
    scanned(request, "south.items", "2")
    assert request.rows_sent == 3


def test_a_table_that_the_source_no_longer_has_is_not_waited_for():
    request = SnapshotRequest.of(["north.items", "south.items"], "erp", ours("mariadb"))
    scanned(request, "north.items", "1", data_collections="north.items")
    assert request.rows_sent == 1


def fed_by(*names):
    return Stream(physical_tables={name: {} for name in names})


def test_every_table_that_is_routed_into_a_topic_is_asked_for(site):
    stream = fed_by("erp/north.items", "erp/public.items")
    assert collections_of(site.spec(), stream, "erp", "erp") == ["north.items", "public.items"]
    assert collections_of(site.spec(), fed_by("erp/public.items"), "erp", "erp") == ["public.items"]


@pytest.mark.parametrize("other", ["south/shop.items", "?"])
def test_it_is_refused_where_some_rows_would_not_be_sent_and_so_be_removed(site, other):
    with pytest.raises(UsageError, match="rows"):
        collections_of(site.spec(), fed_by("erp/north.items", other), "erp", "erp")
