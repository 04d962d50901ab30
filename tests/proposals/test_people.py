import pytest

from coexist_platform.proposals.evidence import Sample
from coexist_platform.proposals.personal_columns import personal_columns

# Its month is 41, as in the numbers that are made for tests.
BIRTH_NUMBER = "01418512349"
SHOP = f"""
CREATE TABLE Kunder (kundenr int PRIMARY KEY, navn text, felt7 text, selger int REFERENCES ansatte);
CREATE TABLE ansatte (id int PRIMARY KEY, etternavn text, leder int REFERENCES ansatte);
CREATE TABLE ordrer (ordrenr int, selskap int, kundenr int, godkjent_av int REFERENCES ansatte,
    leveringsadresse text, PRIMARY KEY (selskap, ordrenr));
CREATE TABLE linjer (id int PRIMARY KEY, o int NOT NULL, s int NOT NULL, vare int REFERENCES varer,
    FOREIGN KEY (o, s) REFERENCES ordrer (ordrenr, selskap));
CREATE TABLE fakturaer (id int PRIMARY KEY, linje int NOT NULL REFERENCES linjer, dato date);
CREATE TABLE varer (id int PRIMARY KEY, navn text);
CREATE TABLE lager (id int PRIMARY KEY, telefon text);
INSERT INTO Kunder VALUES (8675309, 'Eksempelkari', '{BIRTH_NUMBER}', NULL);
INSERT INTO varer VALUES (1, 'Eksempelost');
"""


def found(name, *values):
    return personal_columns(Sample({name: "text"}, [(value,) for value in values], True)).get(name)


@pytest.mark.parametrize(
    "name",
    [
        *("first_name", "LastName", "E-mail", "home_phone", "date_of_birth", "ship_address", "SSN"),
        *("Fornavn", "FØDSELSNUMMER", "foedselsdato", "e_post", "tlf", "mobilnr", "postnr", "fnr"),
        *("månedslønn", "kjønn", "gateadresse", "national_id", "iban", "ip_address"),
    ],
)
def test_english_and_norwegian_names_are_known(name):
    assert found(name).is_certain


@pytest.mark.parametrize(
    "name",
    ["address_id", "email_sent", "hotel", "gateway", "sort_by", "kontonr", "shipping", "qty"],
)
def test_other_names_are_not_personal(name):
    assert found(name) is None


@pytest.mark.parametrize(
    ("value", "holds"),
    [
        ("kari@example.com", "an e-mail address"),
        (BIRTH_NUMBER, "an identity number"),
        (BIRTH_NUMBER[1:], "an identity number"),
        ("NO93 8601 1117 947", "a bank account or card"),
        ("4111 1111 1111 1111", "a bank account or card"),
        ("+47 00 00 00 00", "a phone number"),
        ("Ask kari@example.com first", "text that names people"),
        (BIRTH_NUMBER[:-1] + "0", None),
        ("2026-01-01", None),
    ],
)
def test_values_give_away_a_column_whatever_its_name(value, holds):
    assert getattr(found("x", value, None, value), "holds", None) == holds


def test_a_run_of_numbers_is_not_taken_for_identity_numbers():
    assert found("x", *map(str, range(10_018_500_000, 10_018_503_000))) is None


def test_each_table_gets_its_path_to_a_person_and_no_value_is_written_down(source):
    tables = source.execute(SHOP).propose()
    assert source.rules() == {
        "Kunder": [("kunde", ("kundenr",), None, ()), ("ansatt", ("selger",), None, ("selger",))],
        "ansatte": [("ansatt", ("id",), None, ()), ("ansatt", ("leder",), None, ("leder",))],
        "ordrer": [
            ("kunde", ("kundenr",), None, ()),
            ("ansatt", ("godkjent_av",), None, ("godkjent_av",)),
        ],
        "linjer": [("kunde", ("s", "o"), "ordrer", ())],
        "fakturaer": [("kunde", ("linje",), "linjer", ())],
        "varer": [],
        "lager": [],
    }
    assert list(tables["Kunder"].personal_columns) == ["navn", "felt7"]
    assert not tables["varer"].personal_columns
    assert "fakturaer (linje) -> linjer -> ordrer -> Kunder" in tables["fakturaer"].text
    assert tables["fakturaer"].legal_hold == "10 years"
    assert "erasure will not reach it" in tables["lager"].warnings[0]
    assert source.site.approve().ctx.project.broken == {}
    for value in ("8675309", "Eksempel", BIRTH_NUMBER):
        assert value not in source.text()


PEOPLE = """
CREATE TABLE users (id int PRIMARY KEY, email text);
CREATE TABLE customers (id int PRIMARY KEY, name text);
CREATE TABLE suppliers (id int PRIMARY KEY, phone text);
CREATE TABLE Employee (EntityID int PRIMARY KEY, BirthDate date);
CREATE TABLE SalesPerson (EntityID int PRIMARY KEY REFERENCES Employee);
CREATE TABLE orders (id int PRIMARY KEY, customer_id int);
"""


@pytest.mark.parametrize(
    ("table", "column", "effect"),
    [
        ("products", "created_user_id int REFERENCES users", "blanked"),
        ("products", "createdby int NOT NULL REFERENCES users", "blanked"),
        ("accounts", "user_id int REFERENCES users", "blanked"),
        ("customer_groups", "primary_customer_id int REFERENCES customers", "blanked"),
        ("supplier_invoices", "supplier_id int REFERENCES suppliers", "blanked"),
        ("Store", "SalesPersonID int NOT NULL REFERENCES SalesPerson", "blanked"),
        ("products", "last_order int REFERENCES orders", "kept"),
        ("user_notes", "user_id int REFERENCES users", "deleted"),
        ("visits", "customer int REFERENCES customers", "deleted"),
        ("shipments", "order_id int", "deleted"),
    ],
)
def test_erasure_deletes_only_what_is_plainly_the_persons(source, table, column, effect):
    source.execute(f"{PEOPLE} CREATE TABLE {table} (id int PRIMARY KEY, {column})").propose()
    effects = ["blanked" if blank else "deleted" for *_, blank in source.rules()[table]]
    assert (effects or ["kept"], source.site.approve().ctx.project.broken) == ([effect], {})


def test_another_sources_people_are_not_taken_for_the_same(source):
    rule, sources = {"subject": "customer", "by": "id"}, {"crm": {"topic": "crm.accounts"}}
    source.execute(PEOPLE).site.resources("crm", sources={"crm": {}})
    source.site.table("accounts", sources=sources, personal_data=rule)
    source.propose()
    assert source.rules()["orders"][0][0] == "erp_customer"


def test_no_path_leads_through_a_table_that_has_no_file(source):
    source.execute(SHOP).propose(tables=["linjer"])
    assert source.rules() == {"linjer": []}


def test_a_persons_own_word_for_the_subject_is_followed(source):
    source.execute(SHOP)
    rule = {"subject": "customer", "by": "kundenr"}
    source.site.table("customers", ["kundenr"], "erp.main.Kunder", personal_data=rule)
    source.propose()
    assert source.rules()["linjer"] == [("customer", ("s", "o"), "ordrer", ())]
    assert "Kunder" not in source.rules()


def test_a_key_that_is_an_identity_number_is_called_personal(source):
    source.execute("CREATE TABLE patients (fnr int PRIMARY KEY)").propose()
    assert source.site.approve().spec("patients").personal_key is True
