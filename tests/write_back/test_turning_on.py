"""Nothing is written until it is signed, and nothing old until it is asked for."""

import pytest

from coexist_platform.core.errors import UsageError
from coexist_platform.migration.write_back.delivery import Deliverer
from coexist_platform.migration.write_back.operations import catch_up
from coexist_platform.migration.write_back.review import written_columns

SIGNED = ("--all", "--by", "Kari", "--yes")


@pytest.fixture
def drifted(empty):
    """The CRM has had the customers for a while, and nothing has told the ERP."""
    pair = empty.declare(None, None)
    pair.erp("INSERT INTO items VALUES (1, 'Kari', '11', 'NO'), (2, 'Ola', '22', 'SE')")
    pair.erp("INSERT INTO items VALUES (3, 'Liv', '33', 'NO')")
    pair.crm("INSERT INTO items VALUES (501, 1, 'Kari', '11', 47), (502, 2, 'Ola', '22', 46)")
    pair.crm("INSERT INTO items VALUES (503, 3, 'Liv', '33', 47)")
    pair.ingest(), pair.hand_over("contact", "customers")
    pair.crm("UPDATE items SET telephone = '12' WHERE no = 501")
    pair.crm("DELETE FROM items WHERE no = 503")
    pair.crm("INSERT INTO items VALUES (600, NULL, 'Per', '66', 47)")
    pair.ingest()
    return pair


def test_approval_names_the_columns_and_the_drift_and_only_a_catch_up_ends_it(drifted):
    pair, before = drifted.declare(approved=False), drifted.erp.rows()
    assert "no approved `write_back`" in pair.site.run("write-back", expect=2).stderr
    said = pair.site.run("approve", *SIGNED).stdout
    assert f"It writes to erp, in {pair.erp.url}: main.items (name, phone, country)." in said
    assert "erp has drifted by 1 row with other values, 1 missing there, and 1 only there" in said
    assert "resnapshot" not in said
    pair.settle()
    pair.site.run("write-back", "items", "--catch-up", expect=2)
    assert pair.erp.rows() == before

    said = pair.site.run("write-back", "items", "--catch-up", "--yes").stdout
    assert "items to erp: 1 inserted, 1 updated, 0 deleted" in said
    pair.settle()
    assert pair.erp.rows() == [(1, "Kari", "12", "NO"), *before[1:], (4, "Per", "66", "NO")]
    assert (pair.crm.rows()[-1][:2], pair.conflicts()) == ((600, 4), [])


def test_a_catch_up_loads_a_module_that_has_sent_nothing_while_changes_flow(empty):
    pair = empty.declare(None, None)
    pair.erp("INSERT INTO items VALUES (1, 'Kari', '11', 'NO')")
    pair.erp("INSERT INTO orders VALUES (1, 1, 'old')"), pair.ingest(), pair.declare()
    pair.erp("INSERT INTO items VALUES (2, 'Ola', '22', 'SE')")
    (
        pair.erp("INSERT INTO orders VALUES (2, 1, 'waits'), (3, 2, 'new')"),
        pair.ingest(),
        pair.deliver(),
    )
    for table in ("items", "orders"):
        catch_up(pair.ctx, pair.target("crm", table))
    pair.settle()
    assert [row[:2] for row in pair.crm.rows()] == [(501, 2), (502, 1)]
    assert sorted(row[1:3] for row in pair.crm.rows("orders")) == [(1, 502), (2, 502), (3, 501)]
    assert pair.failures("crm", "orders") == pair.conflicts("orders") == []


def test_a_catch_up_goes_on_when_the_first_echo_adds_a_column(empty, monkeypatch):
    pair, send = empty.declare(None, None), Deliverer.send
    pair.erp("INSERT INTO items VALUES (1, 'Kari', '11', 'NO'), (2, 'Ola', '22', 'SE')")
    pair.ingest(), pair.declare(), pair.limits(max_changes_per_second=1)
    monkeypatch.setattr(Deliverer, "send", lambda *given: (send(*given), pair.ingest()))
    catch_up(pair.ctx, pair.target("crm"))
    assert sorted(row[1:] for row in pair.crm.rows()) == [
        (1, "Kari", "11", 47),
        (2, "Ola", "22", 46),
    ]
    assert pair.failures("crm") == pair.conflicts() == []


def test_a_modules_number_is_not_taken_for_a_key_before_its_first_echo(empty):
    pair = empty.declare()
    pair.erp("INSERT INTO items VALUES (1, 'Kari', '11', 'NO')"), pair.ingest(), pair.deliver()
    pair.erp("UPDATE items SET phone = '12'")
    pair.erp("INSERT INTO items VALUES (501, 'Ola', '22', 'SE')")
    pair.ingest(pair.erp), pair.deliver(), pair.settle()
    assert pair.crm.rows() == [(501, 1, "Kari", "12", 47), (502, 501, "Ola", "22", 46)]
    assert pair.failures("crm") == pair.conflicts() == []


def test_a_catch_up_is_not_undone_by_the_changes_that_waited(pair):
    pair.erp("CREATE TRIGGER no BEFORE UPDATE ON items BEGIN SELECT raise(ABORT, 'No'); END")
    pair.crm("UPDATE items SET telephone = '33' WHERE erp_no = 2"), pair.settle()
    pair.erp("DROP TRIGGER no")
    pair.crm("UPDATE items SET telephone = '33' WHERE erp_no = 1"), pair.ingest()
    catch_up(pair.ctx, pair.target())
    assert pair.failures() == []
    pair.crm("UPDATE items SET telephone = '44'"), pair.settle()
    assert ([row[2] for row in pair.erp.rows()], pair.conflicts()) == (["44", "44"], [])


def test_turning_it_off_drops_what_waits(pair):
    pair.crm("UPDATE items SET telephone = 'far too long' WHERE erp_no = 2"), pair.settle()
    pair.crm("UPDATE items SET telephone = '33' WHERE erp_no = 1"), pair.ingest()
    pair.declare(erp=None), pair.declare()
    assert pair.failures() == []
    pair.settle()
    assert ([row[2] for row in pair.erp.rows()], pair.failures()) == (["11", "22"], [])


def test_the_columns_are_known_before_any_row_has_come(empty):
    spec = empty.declare(approved=False).site.ctx.project.written["items"]
    written = [list(written_columns(empty.ctx, one).values()) for one in spec.streams]
    assert written == [["name", "phone", "country"], ["erp_no", "title", "telephone", "land"]]


def test_sql_needs_an_account_of_its_own(drifted):
    drifted.site.resources(
        "databases", sources={n: {"database": {"url": drifted.erp.url}} for n in ("erp", "crm")}
    )
    said = drifted.declare(approved=False).site.run("approve", *SIGNED, expect=2).stderr
    assert "It writes to erp, which has no account for that." in said


@pytest.mark.parametrize(
    ("form", "remedy"),
    [
        (True, "Write `sql`, `{topic: NAME}` or `{python: module.function}`."),
        ({"topic": "a", "python": "b.c"}, "Write `sql`"),
        ({"python": "deliver"}, "Write it as `module.function`"),
        ({"topic": "in box"}, "Use letters, digits"),
        ({"topic": "erp.main.items"}, "names the topic that is read"),
    ],
)
def test_a_wrong_form_is_explained(empty, form, remedy):
    with pytest.raises(UsageError) as raised:
        empty.declare(erp=form, approved=False).site.spec()
    assert "write_back" in str(raised.value)
    assert remedy in str(raised.value)


def test_a_table_with_one_source_has_nothing_to_write_back(empty):
    with pytest.raises(UsageError, match="only source owns every value"):
        empty.site.table(source={"write_back": "sql"}, approved=False).spec()
