"""What it takes to propose a schema with hundreds of tables."""

import json

import pytest

from coexist_platform.core.errors import UsageError
from coexist_platform.proposals.new_tables import offer_of_new_tables
from coexist_platform.sources.databases.catalogue import TableName

HUBS = {
    "partner": """
        CREATE TABLE res_partner (id int PRIMARY KEY, name text, is_company boolean);
        CREATE TABLE orders (id int PRIMARY KEY,
            partner_id int NOT NULL REFERENCES res_partner);""",
    "account": """
        CREATE TABLE account (id int PRIMARY KEY, name text);
        CREATE TABLE account_phone (id int PRIMARY KEY, account_id int REFERENCES account,
            phone text);
        CREATE TABLE orders (id int PRIMARY KEY, account_id int NOT NULL REFERENCES account);""",
    "but000": """
        CREATE TABLE BUT000 (CLIENT int, PARTNER text, NAME_ORG1 text, MC_NAME text, TYPE text,
            PRIMARY KEY (CLIENT, PARTNER));
        CREATE TABLE BUT0BK (CLIENT int, PARTNER text, BKVID int, IBAN text,
            PRIMARY KEY (CLIENT, PARTNER, BKVID));
        CREATE TABLE BUT020 (CLIENT int, PARTNER text, N int, STREET text,
            PRIMARY KEY (CLIENT, PARTNER, N));
        CREATE TABLE orders (id int PRIMARY KEY, CLIENT int NOT NULL, PARTNER text NOT NULL);""",
}
DECOYS = """
    CREATE TABLE land (id int PRIMARY KEY, name text);
    CREATE TABLE union_member (id int PRIMARY KEY, country int REFERENCES land, from_date date);
    CREATE TABLE gl_account (id int PRIMARY KEY, name text);
"""
PARTIES = """
    CREATE TABLE party (id int PRIMARY KEY, name text);
    CREATE TABLE company (id int PRIMARY KEY, party int NOT NULL REFERENCES party);
    CREATE TABLE entry (id int PRIMARY KEY, company int NOT NULL REFERENCES company, day date);
    CREATE TABLE entry_line (id int PRIMARY KEY, entry int NOT NULL REFERENCES entry,
        party int REFERENCES party, debit numeric, credit numeric, create_date timestamp);
    CREATE TABLE invoice (id int PRIMARY KEY, party int NOT NULL REFERENCES party, due_date date,
        invoice_date date);
    CREATE TABLE invoice_line (id int PRIMARY KEY, invoice int REFERENCES invoice, price numeric);
"""


def many(number, columns=""):
    return "".join(f"CREATE TABLE t{n} (id int PRIMARY KEY {columns});" for n in range(number))


@pytest.mark.parametrize("subject", HUBS)
def test_the_people_are_found_whatever_their_table_is_called(source, subject):
    tables = source.execute(HUBS[subject] + DECOYS).propose()
    assert [table.subject for table in tables.values() if table.subject] == [subject]
    assert [(name, blank) for name, _, _, blank in source.rules()["orders"]] == [(subject, ())]


def test_staff_who_only_stamp_rows_do_not_make_every_table_theirs(source):
    users = "CREATE TABLE users (id int PRIMARY KEY, email text);"
    source.execute(users + many(6, ", write_uid int REFERENCES users")).propose()
    assert [name for name, rules in source.rules().items() if rules] == ["users"]


def test_the_books_are_neither_their_keepers_nor_left_unbalanced(source):
    source.execute(PARTIES).propose()
    rules, tables = source.rules(), source.site.approve().ctx.project.tables
    blanked = [("party", ("party",), None, ("party",))]
    assert (rules["company"], rules["entry"], rules["entry_line"]) == (blanked, [], blanked)
    holds = {name: spec.legal_hold.column for name, spec in tables.items() if spec.legal_hold}
    assert holds == {"invoice": "invoice_date", "entry_line": "create_date"}
    assert rules["invoice_line"] == [("party", ("invoice",), "invoice", ())]  # Held with it.


def test_secrets_are_excluded_and_what_only_tells_of_them_is_not(source):
    source.execute("""
        CREATE TABLE users (id int PRIMARY KEY, email text, PasswordHash text, reset_token text,
            api_key text, felt9 text, password_expires date, use_password boolean, token_type text);
        INSERT INTO users (id, felt9) VALUES (1, '$2b$12$madeup');
    """).propose()
    excluded = source.site.approve().spec("users").source.exclude
    assert excluded == ("PasswordHash", "reset_token", "api_key", "felt9")


def test_a_secret_in_a_table_that_runs_is_pointed_out(source):
    source.site.table("users", topic="erp.main.users")
    source.execute("CREATE TABLE users (id int PRIMARY KEY, name text, password text)")
    assert ["password"] in [change.new for change in source.propose()["users"].differences]


@pytest.mark.parametrize("constraint", ["PRIMARY KEY", "UNIQUE"])
def test_a_table_whose_secret_would_be_kafkas_key_is_left_out(source, constraint):
    source.execute(many(1) + f"CREATE TABLE invites (token text {constraint}, a, b, c)")
    assert list(source.propose()) == ["t0"]
    assert "key looks like a secret" in source.outcome.left_out["invites"]
    assert "cannot be excluded" in str(source.propose(tables=["invites"])["invites"].warnings)


def test_an_amount_gets_room_beyond_its_values(source):
    source.execute("""
        CREATE TABLE rates (id numeric PRIMARY KEY, plain numeric, fine numeric,
            fixed numeric(5, 2));
        INSERT INTO rates VALUES (1, 12.5, 0.123456, 1);
    """).propose()
    types = {name: str(type_) for name, type_ in source.site.approve().spec("rates").types.items()}
    assert types == {"plain": "decimal(18,4)", "fine": "decimal(22,8)"}


def test_machinery_is_left_out_until_it_is_named(source):
    names = ["sys_model", "sys_menu", "sys_view", "sys_lang", "web_session", "mail_queue", "goods"]
    script = "".join(f"CREATE TABLE {name} (id int PRIMARY KEY, name text);" for name in names)
    source.execute(script + "CREATE TABLE pos_session (id int PRIMARY KEY, takings numeric)")
    assert list(source.propose()) == ["goods", "pos_session"]
    assert "metadata" in source.outcome.left_out["sys_lang"]
    assert "sys_lang" not in source.propose(tables=["sys_*"])
    source.propose(tables=["sys_lang"])
    assert list(source.propose()) == ["goods", "pos_session", "sys_lang"]


def test_a_choice_of_tables_is_remembered(source):
    source.execute(many(12))
    assert list(source.propose(tables=["t1*"], exclude=["main.t11"])) == ["t1", "t10"]
    source.execute("CREATE TABLE t100 (id int PRIMARY KEY); CREATE TABLE other (id int)")
    project, tables = (
        source.site.ctx.project,
        (TableName("main", n) for n in ("t100", "other", "t2")),
    )
    assert "1 new table: main.t100." in offer_of_new_tables(project, "erp", tables)
    assert list(source.propose()) == ["t1", "t10", "t100"]
    assert list(source.propose(tables=["t2"], exclude=["t10*"])) == ["t1", "t2"]
    assert list(source.rules()) == ["t1", "t2"]
    with pytest.raises(UsageError, match="no such table"):
        source.propose(exclude=["x*"])


def test_naming_a_table_in_a_project_that_was_written_by_hand_drafts_no_other(source):
    source.site.table("t0", topic="erp.main.t0")
    assert list(source.execute(many(3)).propose(tables=["t1"])) == ["t1"]


def test_a_new_draft_does_not_override_a_persons_defaults(source):
    (source.site.root / "assets" / "_defaults.yaml").write_text("retention: 3d\n")
    source.execute(many(1)).propose()
    assert source.site.approve().spec("t0").retention.days == 3


def test_a_shared_setting_is_stated_once_and_signed_for_each_table(source):
    source.execute(many(20)).propose()
    site, defaults = source.site.approve(), source.site.root / "assets" / "_defaults.yaml"
    assert "retention" not in (site.root / "assets" / "t0.yaml").read_text()
    with (site.root / "assets" / "t0.yaml").open("a") as file:
        file.write("retention: 7d\n")
    defaults.write_text(defaults.read_text().replace("7d", "3d"))
    project = site.ctx.project
    assert (len(project.proposals), project.table("t1").retention.days) == (19, 7)
    told = site.run("approve", "--all", "--dry-run").stdout
    assert "t1, t10 and 17 more: retention: 7d -> 3d" in told

    defaults.write_text("type: merge_on_read\nretention: soon\n")
    errors = site.ctx.project.file_errors
    assert ({e.place for e in errors.values()}, len(errors)) == ({"assets/_defaults.yaml:2"}, 19)
    assert site.spec("t1").retention.days == 7


def test_many_tables_are_told_on_one_screen_with_what_is_wrong_first(source):
    site = source.execute(PARTIES + many(30)).site
    for command in (("propose", "--watch", 0), ("approve", "--all", "--dry-run")):
        told, detail = site.run(*command).stdout, site.run(*command, "--detail").stdout
        assert "Subjects:  party in party, reaching 5 tables" in told
        assert len(told.splitlines()) < 20 < len(detail.splitlines())
    site.run("approve", "t*", "--by", "Kari", "--yes")
    [first, second, *_] = site.run("status").stdout.splitlines()
    assert (first, "coexist approve" in second) == ("36 of 36 tables need attention.", True)
    [failed, passed] = site.run("check", expect=1).stdout.splitlines()
    assert failed.startswith("FAILED approved in company, entry,")
    assert "in 36 tables" in passed
    assert len(json.loads(site.run("status", "t2?", "--json").stdout)) == 10
