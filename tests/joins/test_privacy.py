"""What is erased or excluded from an input leaves the joined table, with no word in its file."""

import pytest

from coexist_platform import UsageError
from coexist_platform.project.loader import load_project
from coexist_platform.proposals.consequences import consequences
from tests.support.parties import ADDRESS, EMAIL, SOURCE, Parties
from tests.support.tables import DATE, TODAY, Tables, customer

OWNED = {"personal_data": customer("party")}


def journal(site, name="customers"):
    return str(site.changes(name))


@pytest.fixture
def erp(empty_site):
    erp = Parties(empty_site, party={"personal_data": customer()}, address=OWNED, contact=OWNED)
    erp.seed().declare()
    erp.ingest()
    return erp


def test_an_erased_person_leaves_it_on_the_same_receipt_and_stays_out(erp):
    erp.put("address", 10, city="Bergen").commit()
    erp.site.ingest(erp.topics["address"].records, "address")
    erp.site.erase(1)
    receipt = erp.site.receipt()
    assert "customers" in receipt.tables
    assert not any(
        name.startswith("kafka:") and "erp.public" not in name for name in receipt.copies
    )
    erp.put("party", 1, "Ada again").put("party", 2, "Bob").commit()
    erp.ingest()
    assert erp.joined("name") == [("Bob",)]
    assert not any(word in journal(erp.site) for word in ("Ada", "Oslo", "Bergen", "ada@"))


def test_a_row_that_only_shows_the_person_loses_all_that_came_from_them(erp):
    owner = {"table": "party", "match": {"id": "credit"}, "columns": {"agent": "name"}}
    home = ADDRESS | {"match": {"party": "party.id"}}
    source = {"from": "party", "join": [owner, home], "computed": {"tag": "lower(agent)"}}
    erp.put("party", 2, credit=1).commit()
    erp.declare("agents", source)
    erp.ingest()
    assert erp.joined("agent", "city", "tag", table="agents")[1] == ("Ada", "Oslo", "ada")
    erp.site.erase(1)
    assert erp.joined("name", "agent", "city", "tag", table="agents") == [("Bo", None, None, None)]
    assert not any(word in journal(erp.site, "agents") for word in ("Ada", "Oslo", "ada"))


def test_the_next_persons_row_is_picked_once_the_first_is_erased(erp):
    first = {"table": "address", "match": {"country": "id"}, "columns": {"city": "city"}}
    erp.declare("lands", {"from": "country", "join": [first]}, approved=False)
    with pytest.raises(UsageError, match="Store `party` of address too"):
        load_project(erp.site.root).table("lands")
    first["columns"]["resident"] = "party"
    erp.declare("lands", {"from": "country", "join": [first]})
    erp.put("address", 12, 2, 1, "Bodø", 1).commit()
    erp.ingest()
    erp.site.erase(1)
    erp.site.catch_up("lands")
    assert erp.joined("city", "resident", table="lands") == [("Bodø", 2), (None, None)]
    assert "Oslo" not in journal(erp.site, "lands")


def test_a_blanked_column_is_blanked_where_it_was_renamed_or_computed(empty_site):
    erp = Parties(empty_site, party={"personal_data": customer(blank="name")}, contact=OWNED).seed()
    erp.declare(source=SOURCE | {"columns": {"title": "name", "no": "id"}}, key=["no"])
    erp.ingest()
    erp.site.erase(1)
    assert erp.joined("no", "title", "city", "email", "label")[0] == (1, None, "Oslo", None, None)


def test_the_roots_legal_hold_keeps_the_joined_row_too(empty_site):
    hold = {"from": "name", "for": "5 years", "basis": "The books"}
    erp = Parties(
        empty_site, party={"personal_data": customer(), "legal_hold": hold}, contact=OWNED
    )
    erp.declare(source={"from": "party", "join": [EMAIL], "columns": {"dated": "name"}})
    spec = empty_site.spec("customers")
    assert (spec.legal_hold.column, spec.personal_data[0].blank_if_held) == ("dated", ("email",))


def test_a_joined_table_that_cannot_run_holds_up_an_erasure(erp):
    erp.declare(retention="60d")
    with pytest.raises(UsageError, match="This holds up the erasure"):
        erp.site.erase(1)


def test_a_column_that_an_input_comes_to_exclude_leaves_its_past_too(erp):
    erp.site.table("address", topic="erp.public.address", source={"exclude": ["city"]}, **OWNED)
    erp.ingest()
    assert erp.joined("city", "label", "land")[0] == (None, None, "NO")
    assert "Oslo" not in journal(erp.site)


def test_an_exclusion_is_followed_under_the_registers_names(empty_site):
    erp = Parties(empty_site, address={"source": {"columns": {"town": "city"}}}).seed()
    erp.declare(source={"from": "party", "join": [ADDRESS | {"columns": {"city": "town"}}]})
    erp.ingest()
    erp.site.table("address", topic="erp.public.address", source={"exclude": ["city"]})
    erp.ingest()
    assert "Oslo" not in journal(erp.site)


AGENT = {"table": "party", "match": {"id": "credit"}, "columns": {"agent": "name"}}


@pytest.mark.parametrize(
    "joins", [[], [AGENT | {"columns": {"rep": "name"}}], [AGENT | {"match": {"id": "id"}}]]
)
def test_an_edit_leaves_no_value_behind_that_an_erasure_could_not_find(erp, joins):
    erp.put("party", 2, credit=1).commit()
    erp.declare("agents", {"from": "party", "join": [AGENT]})
    erp.ingest()
    erp.declare("agents", {"from": "party", "join": joins}, approved=False)
    ctx = erp.site.ctx
    assert "`agent` are removed for good" in str(consequences(ctx, ctx.project.proposals["agents"]))
    erp.site.approve().catch_up("agents")
    erp.site.erase(1)
    assert "Ada" not in journal(erp.site, "agents")


def test_a_comment_hides_no_column_from_erasure(empty_site):
    erp = Parties(empty_site, party={"personal_data": customer(blank="name")}).seed()
    erp.declare(source={"from": "party", "computed": {"a": "-- Ada's\nname || '!'", "b": "'name'"}})
    erp.ingest()
    erp.site.erase(1)
    assert erp.joined("a", "b") == [(None, "name"), ("Bo!", "name")]
    erp.declare(source={"from": "party", "computed": {"a": "$$'$$ || name || '!'"}})
    with pytest.raises(UsageError, match="not clear which columns"):
        erp.ingest()


def test_a_held_row_loses_what_was_joined_from_a_row_that_is_erased(erp):
    hold = {"from": "day", "for": "5 years", "basis": "The books"}
    columns = {"party": "int32", "ship": "int32", "day": DATE}
    Tables(erp.site).add(
        "bills", columns, (1, 1, 10, TODAY), personal_data=customer("party"), legal_hold=hold
    )
    erp.declare("sent", {"from": "bills", "join": [ADDRESS | {"match": {"id": "ship"}}]})
    erp.site.catch_up("sent")
    erp.site.erase(1)
    assert erp.joined("id", "city", table="sent") == [(1, None)]


def test_a_row_that_blanking_takes_out_of_the_result_goes(empty_site):
    erp = Parties(empty_site, party={"personal_data": customer(blank=["name", "active"])}).seed()
    erp.declare()
    erp.ingest()
    erp.site.erase(1)
    erp.site.catch_up("customers")
    assert erp.joined("id") == [(2,)]


def test_an_input_that_has_had_no_row_holds_up_no_erasure(empty_site):
    erp = Parties(empty_site, party={"personal_data": customer(blank="name")}, contact=OWNED)
    erp.put("party", 1, "Ada", True).declare()
    erp.ingest()
    erp.site.erase(1)
    erp.seed().ingest()
    assert erp.joined("name", "email") == [(None, None), ("Bo", None)]
