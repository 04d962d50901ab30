"""A declared decimal, for a source column that has no fixed scale."""

import pytest

from tests.support.events import Topic

UNSCALED = {"type": "string", "parameters": {"__debezium.source.column.type": "NUMERIC"}}


@pytest.mark.parametrize("size", [1, 100])
def test_it_widens_for_a_value_and_stays_wide(site, size):
    topic = Topic({"id": "int32", "total": UNSCALED})
    for number, total in enumerate(["1.50000000", "-0.123456", "1" * 18, "1" * 39, "2"]):
        topic.insert(id=number, total=total)
    site.table(types={"total": "decimal(18,4)"}).ingest_in_batches_of(size, topic.records)
    assert site.types()["total"] == "decimal(30,8)"
    totals = ["1.50000000", "-0.12345600", "1" * 18 + ".00000000", "2.00000000"]
    assert [total for _, total in site.values()] == totals
    assert [letter.record.offset for letter in site.letters()] == [3]
