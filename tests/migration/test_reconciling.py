"""Reconciliation against SQLite, through SQLAlchemy. tests/engines has PostgreSQL and MariaDB."""

import sqlite3
from contextlib import closing

import pytest

from coexist_platform import CoexistError, UsageError
from coexist_platform.migration.reconciliation import compare as operation
from coexist_platform.migration.reconciliation.recheck import Recheck
from tests.support.engines import files_holding
from tests.support.people import SECRET
from tests.support.systems import System, Systems

ACCOUNTS = {"account": "int32", "no": "string", "title": "string", "land": "int32"}
_TYPES = {"int32": "integer", "string": "text"}


class Databases:
    """Holds each system's rows as they are when it is told to."""

    def __init__(self, systems, folder):
        self.systems, self.folder = systems, folder
        urls = {s.name: {"database": {"url": f"sqlite:///{folder / s.name}"}} for s in systems.all}
        systems.site.resources("sources", sources=urls)
        systems.mapping["table"] = "items"
        self.declare()

    def declare(self, **settings):
        sources = {
            "erp": {"topic": "erp.public.items", "table": "items"},
            "crm": self.systems.mapping,
        }
        self.systems.declare(sources=sources, **settings)

    def save(self):
        for system in self.systems.all:
            columns = system.topic.columns
            with closing(sqlite3.connect(self.folder / system.name)) as database, database:
                database.execute("DROP TABLE IF EXISTS items")
                listed = ", ".join(f"{name} {_TYPES[type_]}" for name, type_ in columns.items())
                database.execute(f"CREATE TABLE items ({listed})")
                marks = ", ".join(f":{name}" for name in columns)
                database.executemany(f"INSERT INTO items VALUES ({marks})", system.rows.values())

    def reconcile(self, source=None, process=None, **choices):
        self.save()
        ctx = self.systems.ctx
        found = operation.chosen(ctx, ["items"], source, process)
        return [operation.reconcile(ctx, *one, settle=0, **choices) for one in found]


def brief(report):
    return [(d.kind, d.key["id"], d.source, d.register) for d in report.differences]


@pytest.fixture
def databases(systems, tmp_path):
    for system in systems.all:
        system.insert(2, "Bø", "22", "SE"), system.insert(3, "Li", "33", "SE")
    systems.ingest()
    return Databases(systems, tmp_path)


def test_missing_extra_and_different_rows_are_found_totalled_and_repaired(site, systems, databases):
    databases.declare(reconcile={"totals": [{"sum": "id", "by": "country"}]})
    assert databases.reconcile()[0].result.summary == "3 rows of erp: no difference."
    systems.erp.rows[1]["phone"], systems.erp.rows[4] = "12", systems.erp.rows.pop(3) | {"id": 4}
    [report] = databases.reconcile()
    assert [found[:2] for found in brief(report)] == [
        ("different", 1),
        ("missing", 4),
        ("extra", 3),
    ]
    assert brief(report)[0][2:] == ({"phone": "12"}, {"phone": "11"})
    assert [(t.by["country"], t.source, t.register) for t in report.totals] == [
        ("NO", "1", "1"),
        ("SE", "6", "5"),
    ]
    assert not site.check("reconciled").passed
    assert databases.reconcile(mend=True)[0].result.repaired == 3
    assert site.values() == [tuple(row.values()) for row in systems.erp.rows.values()]
    assert (site.check("reconciled").passed, site.store().checkpoint().rows) == (True, 3)


def test_a_change_in_flight_raises_no_alarm(systems, databases, monkeypatch):
    (
        systems.erp.update(1, phone="on its way"),
        systems.erp.delete(2),
        systems.erp.insert(4, "", "", ""),
    )
    looks = iter([lambda: None, systems.ingest])
    monkeypatch.setattr(Recheck, "_await_ingest", lambda _: next(looks)())
    [report] = databases.reconcile()
    assert (report.result.is_clean, brief(report)) == (True, [])


def test_a_row_that_never_stands_still_is_unsettled(systems, databases, monkeypatch):
    def change_again(_):
        systems.ingest(), systems.erp.update(1, phone=systems.erp.rows[1]["phone"] + "1")
        systems.ingest(), systems.erp.update(1, phone=systems.erp.rows[1]["phone"] + "1")
        databases.save()

    systems.erp.update(1, phone="1")
    monkeypatch.setattr(Recheck, "_await_ingest", change_again)
    assert databases.reconcile()[0].result.summary == "3 rows of erp: no difference, 1 unsettled."


def test_a_busy_row_does_not_hide_a_difference_that_lasts(systems, databases, monkeypatch):
    def change_again(_):
        systems.erp.update(1, phone=systems.erp.rows[1]["phone"] + "1"), systems.ingest()
        databases.save()

    systems.erp.rows[1]["name"] = "Unseen"
    monkeypatch.setattr(Recheck, "_await_ingest", change_again)
    assert brief(databases.reconcile()[0]) == [("different", 1, {"name": "Unseen"}, {"name": "Ås"})]


def test_a_busy_row_that_the_register_lacks_is_missing(systems, databases, monkeypatch):
    def change_unseen(_):
        systems.erp.rows[4]["phone"] += "1"
        databases.save()

    systems.erp.rows[4] = systems.erp.rows[1] | {"id": 4}
    monkeypatch.setattr(Recheck, "_await_ingest", change_unseen)
    assert databases.reconcile()[0].result.summary == "4 rows of erp: 1 missing."


def test_a_column_that_the_register_lacks_is_a_difference_unless_it_is_excluded(
    site, systems, databases
):
    systems.erp.topic.columns["vat"] = "int32"
    for row in systems.erp.rows.values():
        row["vat"] = 25
    [report] = databases.reconcile(mend=True)
    assert (report.result.is_clean, report.result.missing_columns) == (False, ("vat",))
    assert "The register lacks vat" in site.check("reconciled").message

    erp = {"topic": "erp.public.items", "table": "items", "exclude": ["vat"]}
    systems.declare(sources={"erp": erp, "crm": systems.mapping})
    assert databases.reconcile()[0].result.summary == "3 rows of erp: no difference."


def test_a_repair_never_overwrites_a_newer_change(site, systems, databases, monkeypatch):
    def repair(*arguments, real=operation.repair, **choices):
        systems.erp.update(1, phone="newer"), systems.ingest()
        return real(*arguments, **choices)

    systems.erp.rows[1]["phone"] = "lost"
    monkeypatch.setattr(operation, "repair", repair)
    assert databases.reconcile(mend=True)[0].result.repaired == 0
    assert site.values()[0][2] == "newer"


def test_a_repair_does_not_write_what_has_been_excluded_meanwhile(systems, databases, monkeypatch):
    def exclude(_):
        erp = {"topic": "erp.public.items", "table": "items", "exclude": ["name"]}
        systems.declare(sources={"erp": erp, "crm": systems.mapping})

    systems.erp.rows[1]["name"] = SECRET
    monkeypatch.setattr(Recheck, "_await_ingest", exclude)
    with pytest.raises(CoexistError, match="approved anew"):
        databases.reconcile(mend=True)


def test_each_source_answers_for_what_it_owns_and_mends_nothing_else(site, systems, databases):
    systems.hand_over("contact"), systems.hand_over("export")
    systems.crm.rows[1]["title"] = systems.erp.rows[2]["name"] = systems.erp.rows[1]["phone"] = (
        "old"
    )
    del systems.erp.rows[3]
    assert [(r.result.source, brief(r)) for r in databases.reconcile()] == [
        ("erp", []),
        ("crm", []),
    ]
    [report] = databases.reconcile("crm", "customers", mend=True)
    assert brief(report) == [("different", 1, {"name": "old"}, {"name": "Ås"})]
    assert (report.result.repaired, site.values()[0][1]) == (0, "Ås")


def test_a_modules_keys_and_codes_are_mapped_and_the_erased_are_expected(site, tmp_path):
    mapping = {"columns": {"id": "no", "name": "title", "country": "land"}, "own_key": "account"}
    crm = System("crm", ACCOUNTS, "account")
    systems = Systems(site, crm, mapping | {"codes": {"country": {47: "NO"}}}, parts=[])
    systems.erp.insert(1, SECRET, None, "NO"), crm.insert(7, "1", SECRET, 47), systems.ingest()
    (databases := Databases(systems, tmp_path)).declare(
        parts=[], personal_data={"subject": "customer", "by": "id"}
    )
    systems.hand_over("customers"), crm.insert(8, None, "Born", 47), systems.ingest()
    site.erase(1)
    [report] = databases.reconcile(mend=True)
    assert report.result.summary == "1 row of crm: no difference, 1 erased."
    crm.rows[8]["land"] = 45
    [report] = databases.reconcile(mend=True)
    assert (report.result.is_clean, list(report.why_unreadable.values())) == (False, [1])
    assert ([row[0] for row in site.values()], files_holding(site, SECRET)) == ([-8], [])


def test_two_source_rows_under_one_key_do_not_both_pass(systems, databases):
    systems.erp.rows["twin"] = systems.erp.rows[1] | {"name": "Twin"}
    assert brief(databases.reconcile()[0]) == [("different", 1, {"name": "Twin"}, {"name": "Ås"})]


def test_one_that_fails_stands_in_place_of_the_last(site, systems, databases, monkeypatch):
    databases.reconcile()
    monkeypatch.setattr(operation, "MOST_SUSPECTS", 1)
    systems.erp.rows.clear()
    with pytest.raises(CoexistError, match="too many to recheck"):
        databases.reconcile()
    assert not site.check("reconciled").passed


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reconcile": {"totals": [{"sum": "name"}]}}, "since it is string"),
        (
            {"reconcile": {"totals": [{"sum": "id", "by": "month(cuntry)"}]}},
            "Did you mean `country`",
        ),
    ],
)
def test_a_total_that_cannot_be_made_is_refused(databases, settings, message):
    databases.declare(**settings)
    with pytest.raises(UsageError, match=message):
        databases.reconcile()
