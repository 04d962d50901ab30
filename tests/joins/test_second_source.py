"""A joined source beside a flat one: ownership, conflicts, reconciliation and handover."""

import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from coexist_platform.core.reporter import Reporter
from coexist_platform.core.signature import signed
from coexist_platform.migration.conflicts import shown_conflicts
from coexist_platform.migration.handover import hand_over
from coexist_platform.migration.reconciliation.compare import reconcile
from coexist_platform.migration.write_back.resolving import resolve
from coexist_platform.repair.resnapshot import resnapshot
from coexist_platform.table.writes import edited
from tests.support.parties import ADDRESS, EMAIL, Parties
from tests.support.systems import System

ACCOUNTS = {"crm_id": "int32", "erp_no": "int32", "name": "string", "city": "string"}


class Both:
    def __init__(self, site):
        self.site, self.erp = site, Parties(site).seed()
        self.crm = System("crm", ACCOUNTS, "crm_id", table="customers")
        crm = {"topic": self.crm.topic.name, "own_key": ["crm_id"], "columns": {"id": "erp_no"}}
        sources = {"erp": {"from": "party", "join": [ADDRESS, EMAIL]}, "crm": crm | {"table": "c"}}
        site.resources(
            "s", sources={"erp": {}, "crm": {"database": {"url": f"sqlite:///{site.root}/c"}}}
        )
        self.erp.declare(sources=sources, parts=[{"process": "places", "columns": ["city"]}])
        self.crm.insert(71, 1, "Ada", "Oslo")
        self.crm.insert(72, 2, "Bo", None)
        self.ingest()

    def ingest(self):
        self.erp.ingest()
        assert self.site.ingest(self.crm.topic.records, "customers", "crm") is None

    @property
    def ctx(self):
        """Its Kafka has been read to the end."""
        ctx = self.site.ctx
        ctx.sources.look = lambda specs: {s.stream_name: None for s in specs if s.source.topic}
        ctx.sources.cluster = lambda _: SimpleNamespace(extent=lambda _: None)
        ctx.sources.settings = ctx.project.source
        return ctx

    def differences(self, source):
        with closing(sqlite3.connect(self.site.root / "c")) as database, database:
            database.execute("DROP TABLE IF EXISTS c")
            database.execute("CREATE TABLE c (crm_id int, erp_no int, name text, city text)")
            rows = self.crm.rows.values()
            database.executemany("INSERT INTO c VALUES (:crm_id, :erp_no, :name, :city)", rows)
        spec = self.site.spec("customers").through(source)
        report = reconcile(self.ctx, spec, spec.processes, settle=0)
        return [(one.kind, one.key["id"], one.source) for one in report.differences]

    def conflicts(self):
        return [(c.source, c.theirs) for c in shown_conflicts(self.site.store("customers"))]


@pytest.fixture
def both(empty_site):
    return Both(empty_site)


def test_a_process_is_reconciled_handed_over_and_handed_back(both):
    assert both.differences("crm") == []
    assert hand_over(both.ctx, "places", "crm", signed("Kari")).handover
    assert resnapshot(both.ctx, both.site.spec("customers"), 10, Reporter()).rows_sent == 2
    both.crm.update(71, city="Bergen")
    both.erp.put("address", 12, 2, 1, "Lund").put("party", 2, "Bob").commit()
    both.ingest()
    assert both.erp.joined("name", "city") == [("Ada", "Bergen"), ("Bob", None)]
    assert both.conflicts() == [("erp", {"city": "Lund"})]
    assert [(kind, key) for kind, key, _ in both.differences("erp")] == [
        ("different", 1),
        ("different", 2),
    ]

    both.erp.put("address", 10, city="Bergen").delete("address", 12).commit()
    both.ingest()
    resolve(both.ctx, both.site.spec("customers"), None, "register", signed("Kari"))
    assert (both.conflicts(), both.differences("erp")) == ([], [])
    assert hand_over(both.ctx, "places", "erp", signed("Kari")).handover
    both.erp.put("address", 10, city="Bodø").commit()
    both.ingest()
    assert both.erp.joined("city")[0] == ("Bodø",)


def test_a_handover_waits_for_the_join_to_catch_up(both):
    both.differences("crm")
    both.erp.put("address", 10, city="Bergen").commit()
    both.site.ingest(both.erp.topics["address"].records, "address")
    gates = hand_over(both.ctx, "places", "crm", signed("Kari")).gates
    assert [gate.message[:36] for gate in gates if not gate.passed] == [
        "customers is 1 record behind erp. Ru"
    ]


def test_reconciliation_catches_a_row_that_the_join_has_lost(both):
    store = both.site.store("customers")
    with store.locked() as writer:
        [rows] = store.scan(checkpoint := store.checkpoint())
        data = rows.select([column.name for column in checkpoint.columns])
        store.commit(writer, edited(checkpoint, data, {str(rows["id"][0]): (0, None)}, None))
    assert [kind for kind, *_ in both.differences("erp")] == ["missing"]
