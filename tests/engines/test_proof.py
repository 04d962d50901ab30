"""A copy is left in each kind of hiding place, and the verifier has to fail."""

import json
import shutil

import fastavro
import pyarrow.parquet as pq
import pytest

from coexist_platform.core.errors import TableDamaged
from coexist_platform.erasure.operations import finish, verify
from coexist_platform.table.hudi.log_blocks import BlockType, blocks
from tests.support.engines import files_holding
from tests.support.events import Topic
from tests.support.people import SECRET
from tests.support.site import Site

ADDRESS = f"{SECRET}@example.com"


class Erased:
    """A table that had everything switched on, and copies of it from before its files went."""

    def __init__(self, folder, spark):
        self.site = site = Site(folder / "project", spark).table(
            key=["email"],
            personal_data={"subject": "customer", "by": "email"},
            index={"type": "record", "global": True},
            secondary_indexes=["name"],
            expression_indexes=[{"column": "name", "function": "lower"}],
            engines=["iceberg", "delta"],
            hudi_cdc=True,
        )
        topic = Topic({"email": "string", "name": "string"}, ["email"])
        site.ingest(topic.snapshot({"email": ADDRESS, "name": SECRET}, {"email": "b", "name": "B"}))
        site.ingest([topic.update(email=ADDRESS, name=f"{SECRET} again")])
        site.compact()
        site.ingest([topic.update(email=ADDRESS, name=f"{SECRET} once more")])
        site.erase(ADDRESS)
        self.state, self.table = site.root / ".coexist", site.store().table.path
        self.old = shutil.copytree(self.table, folder / "old")
        site.erasing(finish, now=True)
        self.clean = shutil.copytree(self.state, folder / "clean")

    def reset(self):
        shutil.rmtree(self.state)
        shutil.copytree(self.clean, self.state)

    def old_file(self, pattern, block=None):
        """The largest that fits."""
        paths = [p for p in self.old.glob(pattern) if not block or next(blocks(p)).type is block]
        return max(paths, key=lambda path: path.stat().st_size)

    def put_back(self, pattern, block=None, at=None):
        path = self.old_file(pattern, block)
        target = at or self.table / path.relative_to(self.old)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)

    def verdict(self):
        [outcome] = self.site.erasing(verify)
        found = {place.kind for place in outcome.findings.traces[1]}
        return found, {doubt.place.kind for doubt in outcome.findings.doubts}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, spark):
    return Erased(tmp_path_factory.mktemp("proof"), spark)


@pytest.fixture
def erased(prepared):
    prepared.reset()
    return prepared


def test_with_nothing_planted_it_passes_having_decoded_every_kind_of_file(erased):
    assert (erased.verdict(), files_holding(erased.site, SECRET)) == ((set(), set()), [])
    kinds = {"base_files", "footers", "log_blocks", "change_files", "journal", "metadata_table"}
    assert erased.site.receipt().first_search.found.keys() == kinds
    assert erased.site.receipt().last_search.files.keys() >= {"views", "timeline", "ledger"}


@pytest.mark.parametrize(
    ("pattern", "block", "kinds"),
    [
        ("*.parquet", None, {"base_files", "footers"}),
        (".*.log.*[0-9]", BlockType.AVRO, {"log_blocks"}),
        (".*.log.*[0-9]", BlockType.DELETE, {"delete_blocks"}),
        (".*.cdc", None, {"change_files"}),
        (".hoodie/metadata/record_index/.*.log.*", BlockType.HFILE, {"metadata_table"}),
        (".hoodie/metadata/secondary_index_name/*.hfile", None, {"metadata_table"}),
        (".hoodie/metadata/secondary_index_name/.*.log.*", None, {"metadata_table"}),
        (".hoodie/metadata/expr_index_lower_name/*.hfile", None, {"metadata_table"}),
    ],
)
def test_an_old_file_of_hudis(erased, pattern, block, kinds):
    erased.put_back(pattern, block)
    assert erased.verdict() == (kinds, set())
    assert erased.site.receipt().state == "found_again"


def test_a_footer_alone(erased):
    path = min(erased.table.glob("*.parquet"))
    rows = pq.read_table(path).replace_schema_metadata({"hoodie_max_record_key": ADDRESS})
    pq.write_table(rows, path)
    assert erased.verdict() == ({"footers"}, set())


FAILED_WRITE = "20990101000000000"
LEFTOVERS = [
    "work/items/staged.parquet",
    "work/items/building/a.parquet",
    "work/items/replaced/a.parquet",
    f"register/items/0000-0_1-2-3_{FAILED_WRITE}.parquet",
]


def test_leftovers_of_failed_writes_and_rebuilds_are_found_and_then_removed(erased):
    (erased.table / ".hoodie" / ".temp" / FAILED_WRITE).mkdir(parents=True)
    for name in LEFTOVERS:
        erased.put_back("*.parquet", at=erased.state / name)
    [outcome] = erased.site.erasing(verify)
    found = {(place.kind, place.path) for place in outcome.findings.traces[1]}
    assert found == {("leftovers", erased.state / name) for name in LEFTOVERS}
    erased.site.erasing(finish)
    assert (erased.site.receipt().state, files_holding(erased.site, SECRET)) == ("gone", [])


def test_a_data_file_that_no_record_explains_is_found_and_left_to_a_person(erased):
    erased.put_back("*.parquet", at=(path := erased.state / LEFTOVERS[-1]))
    assert erased.verdict() == ({"leftovers"}, set())
    with pytest.raises(TableDamaged, match=f"lacks commit {FAILED_WRITE}.*move the file away"):
        erased.site.erasing(finish)
    assert path.exists()


def plant_in_delta(table):
    stats = json.dumps({"numRecords": 1, "minValues": {"name": SECRET}})
    with min((table / "_delta_log").glob("*.json")).open("a") as log:
        log.write("\n" + json.dumps({"remove": {"path": "a", "dataChange": True, "stats": stats}}))


def plant_in_iceberg(table):
    path = min((table / "metadata").glob("*-m0.avro"))
    with path.open("rb") as file:
        reader = fastavro.reader(file)
        entries = list(reader)
    entries[0]["data_file"]["lower_bounds"] = [{"key": 2, "value": SECRET.encode()}]
    with path.open("wb") as file:
        fastavro.writer(file, reader.writer_schema, entries, "deflate")


@pytest.mark.parametrize("plant", [plant_in_delta, plant_in_iceberg])
def test_statistics_in_a_view_fail_it_until_the_view_is_published_anew(erased, plant):
    plant(erased.table)
    assert (erased.verdict(), len(files_holding(erased.site, SECRET))) == ((set(), {"views"}), 1)
    erased.site.erasing(finish, all_too=True)
    assert (erased.verdict(), files_holding(erased.site, SECRET)) == ((set(), set()), [])


@pytest.mark.parametrize(
    "name",
    [
        "register/items/notes.txt",
        "register/items/metadata/notes.txt",
        "register/items/.hoodie/notes.txt",
        "register/items/.hoodie/timeline/20200101000000000.savepoint.inflight",
        "register/items/.hoodie/metadata/record_index/a.hfile",
        "register/items/.hoodie_partition_metadata",
        "journal/items/notes.parquet",
        "work/items/writing.lock",
    ],
)
def test_a_file_that_cannot_be_decoded(erased, name):
    (erased.state / name).write_text(SECRET)
    assert len(erased.verdict()[1]) == 1


@pytest.mark.parametrize("pattern", ["*.parquet", ".*.cdc", ".hoodie/metadata/files/*.hfile"])
def test_a_file_that_is_cut_short(erased, pattern):
    (erased.table / "cut").write_bytes(erased.old_file(pattern).read_bytes()[:-20])
    assert erased.verdict()[1] == {"leftovers"}
