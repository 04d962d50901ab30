"""What a release has stored takes changes and maintenance, and keeps its erased people out."""

import pytest

from tests.release.stored_project import RELEASES, unpacked
from tests.support.engines import assert_plain_hudi
from tests.support.events import Topic
from tests.support.people import COLUMNS


@pytest.mark.parametrize("release", RELEASES)
def test_it_goes_on(release, spark, tmp_path):
    site = unpacked(release, tmp_path, spark)
    topic = Topic(COLUMNS["customers"], name="erp.public.customers")
    for _ in range(20):  # Past the offsets and the positions that it has read.
        topic.insert(id=0)
    site.ingest([topic.insert(id=7, name="Back"), topic.insert(id=9, name="Nine")], "customers")
    site.compact("customers", everything=True), site.clean("customers")
    assert [row["id"] for row in site.rows("customers")] == [8, 9, 70]
    assert_plain_hudi(site, spark, "customers")
