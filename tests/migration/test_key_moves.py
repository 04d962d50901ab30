"""A row's key changes in the system that owns the row, and another owns one of its columns."""

import pytest


@pytest.mark.parametrize("size", [1, 2, 100])
@pytest.mark.parametrize("has_headers", [True, False])
@pytest.mark.parametrize("new_ids", [(7, 8), (2, 3), (2, 1)])
def test_the_other_owners_columns_go_with_the_row(systems, new_ids, has_headers, size):
    erp, crm = systems.all
    for system in systems.all:
        system.insert(2, "Bø", "22", "NO")
    systems.ingest()
    systems.hand_over("contact")
    for number in (1, 2):
        crm.update(number, telephone=f"crm {number}")
    systems.ingest()

    start = len(erp.topic.records)
    for old, number, source in zip(
        erp.rows.values(), new_ids, erp.topic.transaction(), strict=False
    ):
        erp.topic.move(old, old | {"id": number}, source, has_headers=has_headers)
    for end in range(start + size, len(erp.topic.records) + size, size):
        systems.step(erp, end)
    moved = zip(new_ids, ["Ås", "Bø"], ["crm 1", "crm 2"], ["NO", "NO"], strict=True)
    assert systems.site.values() == sorted(moved)
