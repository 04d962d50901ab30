"""References that no foreign key declares, and tables of past versions."""

import pytest

from coexist_platform.project.approval import as_written

PARTIES = """
CREATE TABLE party_party (id int PRIMARY KEY, name text, email text);
CREATE TABLE sale_sale (id int PRIMARY KEY, party int NOT NULL REFERENCES party_party);
"""
PARTY = {"subject": "party"}


def drafted(source, script, table):
    tables = source.execute(PARTIES + script).propose()
    project = source.site.approve().ctx.project
    assert (project.broken, [t.table for t in tables.values() if t.subject]) == (
        {},
        ["party_party"],
    )
    return as_written(project.tables[table]).get("personal_data", [])


@pytest.mark.parametrize(
    ("columns", "values", "rule"),
    [
        ("resource text", "'party.party,4'", {"by": ["resource"], "prefix": "party.party,"}),
        (
            "res_model text, res_id int",
            "'party.party', 4",
            {"by": ["res_id"], "where": {"res_model": ["party.party"]}},
        ),
        (
            "owner_type text, owner_id int",
            "'PartyParty', 4",
            {"by": ["owner_id"], "where": {"owner_type": ["PartyParty"]}},
        ),
        (
            "data text",
            """'{"to": [{"party_party": {"id": 4}}]}'""",
            {"by": ["data"], "json_path": "to.party_party.id"},
        ),
    ],
)
def test_a_note_goes_with_its_person_and_another_row_loses_the_reference(
    source, columns, values, rule
):
    script = "".join(
        f"CREATE TABLE {name} (id int PRIMARY KEY, {columns});"
        f"INSERT INTO {name} VALUES (1, {values});"
        for name in ("notes", "parcels")
    )
    assert drafted(source, script, "notes") == [PARTY | rule]
    assert source.rules()["parcels"] == [("party", (*rule["by"],), None, (*rule["by"],))]


def test_what_one_table_of_notes_shows_holds_for_the_empty_ones(source):
    script = """
    CREATE TABLE ir_note (id int PRIMARY KEY, resource text);
    CREATE TABLE ir_attachment (id int PRIMARY KEY, resource text);
    INSERT INTO ir_note VALUES (1, 'sale.sale,1'), (2, 'Eksempelkari,1');
    """
    assert drafted(source, script, "ir_attachment") == [
        PARTY | {"by": ["resource"], "through": "sale_sale", "prefix": "sale.sale,"},
        PARTY | {"by": ["resource"], "prefix": "party.party,"},
    ]
    assert "Eksempelkari" not in source.text()


def test_a_note_on_an_invoice_is_held_only_with_it(source):
    script = """
    CREATE TABLE invoice (id int PRIMARY KEY, party int NOT NULL REFERENCES party_party, day date);
    CREATE TABLE notes (id int PRIMARY KEY, resource text, create_date date);
    INSERT INTO notes VALUES (1, 'invoice,1', NULL);
    """
    assert drafted(source, script, "notes")[0]["through"] == "invoice"
    assert [bool(source.site.spec(name).legal_hold) for name in ("invoice", "notes")] == [
        True,
        False,
    ]


def test_a_history_is_erased_as_its_table_is_and_is_no_subject_of_its_own(source):
    script = """
    CREATE TABLE party_party__history (__id int PRIMARY KEY, id int, name text, email text);
    CREATE TABLE sale_sale__history (__id int PRIMARY KEY, id int, party int);
    """
    assert drafted(source, script, "party_party__history") == [PARTY | {"by": ["id"]}]
    assert source.rules()["sale_sale__history"] == [("party", ("party",), None, ())]


def test_a_key_of_phone_numbers_is_called_one(source):
    script = "CREATE TABLE customers (nr text PRIMARY KEY, email text);"
    source.execute(script + "INSERT INTO customers VALUES ('+47 00 00 00 01', NULL)").propose()
    assert source.site.approve().spec("customers").personal_data[0].id_kind == "phone"
