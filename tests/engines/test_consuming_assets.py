"""A user's asset that takes a table's changes, on a real Dagster instance."""

from contextlib import suppress

import dagster as dg
import pytest

from coexist_platform import StorageResource, UsageError
from coexist_platform.defs import consuming
from coexist_platform.erasure.operations import finish_due


def test_the_cursor_moves_only_when_the_asset_succeeds(site, topic, monkeypatch):
    received, troubles = [], []

    class Shelf(dg.IOManager):
        def handle_output(self, context, obj):
            if troubles:
                raise OSError(troubles.pop())

        def load_input(self, context):
            raise NotImplementedError

    @dg.asset(deps=["items"])
    def report(context, storage: StorageResource):
        received.append(list(storage.changes(context, "items").to_pandas()["key"].struct.field(0)))
        return len(received)

    def run(asset=report):
        resources = {"storage": StorageResource(project=str(site.root)), "io_manager": Shelf()}
        dg.materialize([asset], instance=instance, resources=resources, raise_on_error=False)
        return received[-1]

    def insert(number):
        topic.insert(id=number)
        site.ingest(topic.records)

    with dg.DagsterInstance.ephemeral() as instance:
        insert(1)
        troubles.append("The function returns, but its output cannot be stored.")
        assert (run(), run(), run()) == ([1], [1], [])

        insert(2)
        troubles.append("It is tried again in the same run.")
        retried = dg.asset(name="report", retry_policy=dg.RetryPolicy(1))(
            report.op.compute_fn.decorated_fn
        )
        assert (run(retried), received[-2]) == ([2], [2])
        assert site.ctx.ledger.consumers.cursors("report")[0].point.sequence == 2

        insert(3)
        with monkeypatch.context() as killed_after_success:
            killed_after_success.setattr(consuming, "_settle", lambda *_: None)
            assert run() == [3]
        site.reader().changes(consumer="report").to_pandas()
        assert run() == []


def test_each_partition_has_its_own_cursor_and_a_failed_block_leaves_it(site, topic):
    received = []

    @dg.asset(key_prefix="sales", partitions_def=dg.StaticPartitionsDefinition(["DK", "SE"]))
    def report(context, storage: StorageResource):
        with suppress(KeyError), storage.changes(context, "items") as changes:
            received.append(len(changes.to_pandas()))
            if len(received) == 1:
                raise KeyError

    @dg.multi_asset(specs=[dg.AssetSpec("a"), dg.AssetSpec("b")], can_subset=True)
    def several(context, storage: StorageResource):
        storage.changes(context, "items")

    topic.insert(id=1)
    site.ingest(topic.records)
    resources = {"storage": StorageResource(project=str(site.root))}
    for country in ("DK", "DK", "DK", "SE"):
        dg.materialize([report], partition_key=country, resources=resources)
    assert received == [1, 1, 0, 1]
    assert site.ctx.ledger.consumers.names() == ["sales/report[DK]", "sales/report[SE]"]
    with pytest.raises(UsageError, match="Pass `consumer`"):
        dg.materialize([several], selection="a", resources=resources)


def test_an_asset_is_a_verified_copy_once_it_has_stored_an_erasures_delete(site, topic):
    troubles = []

    @dg.asset
    def report(context, storage: StorageResource):
        storage.changes(context, "items").to_pandas()
        assert not troubles

    def copies():
        resources = {"storage": StorageResource(project=str(site.root))}
        dg.materialize([report], resources=resources, raise_on_error=False)
        with site.reader().changes(consumer="script") as changes:
            changes.to_pandas()
        site.erasing(finish_due)
        receipts = (erasure.receipt for erasure in site.ctx.ledger.erasures.all())
        return [r.copies[f"consumer:{n}"].status for r in receipts for n in ("report", "script")]

    site.table(personal_data={"subject": "customer", "by": "id"}).ingest([topic.insert(id=7)])
    copies(), site.erase(7, now=True), troubles.append("It fails.")
    assert copies() == ["outstanding", "outstanding"]
    troubles.clear()
    assert (copies(), site.erasing(finish_due)) == (["verified", "outstanding"], [])
