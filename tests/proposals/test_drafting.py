import json
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from coexist_platform.project.json_schema import resources_schema, table_schema
from tests.proposals.test_approving import DECISIONS
from tests.support.captures import CAPTURES, assert_equals_final
from tests.support.events import TOPIC, Topic, semantic

TABLES = "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY);"
ROOT = Path(__file__).parents[2]


def files(site):
    return {path.name: path.read_bytes() for path in (site.root / "assets").iterdir()}


@pytest.mark.parametrize("capture", ["lifecycle-avro", "lifecycle-json"])
def test_a_capture_arrives_equal_with_no_file_edited(source, capture):
    events = CAPTURES / capture / "records.jsonl"
    tables = source.propose(events=events)
    assert "not safe" not in str([table.warnings for table in tables.values()])
    assert tables["order_lines"].key == ("order_id", "line_no")
    source.site.approve().ingest_file(events)
    for name in tables:
        assert_equals_final(source.site, capture, name)


def test_infinite_dates_in_a_stream_are_seen(source):
    topic = Topic({"id": "int32", "until": semantic("string", "time.ZonedTimestamp")})
    topic.insert(id=1, until="infinity")
    source.propose(topic)
    assert source.site.approve().spec().on_infinity == "clamp"


def test_json_without_a_schema_gets_guessed_types_and_a_warning(source, tmp_path):
    event = {"before": None, "after": {"id": 1, "price": 1.5, "note": None}, "op": "c"}
    (events := tmp_path / "goods.json").write_text(json.dumps(event))
    assert "these types are guesses" in " ".join(source.propose(events=events)["goods"].warnings)
    source.site.approve().ingest_file(events)
    assert source.site.rows("goods") == [{"id": 1, "price": "1.5", "note": None}]


def test_what_a_person_has_edited_approved_or_removed_stays_so(source):
    site = source.site
    source.execute(TABLES + "CREATE TABLE c (id int PRIMARY KEY)").propose(tables=["a"])
    site.approve()
    source.propose(tables=["*"])
    with (site.root / "assets" / "b.yaml").open("a") as file:
        file.write("# Mine.\n")
    (site.root / "assets" / "c.yaml").unlink()
    before = files(site)

    tables = source.execute("INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)").propose()
    assert {name: table.state for name, table in tables.items()} == {"a": "kept", "b": "kept"}
    assert ("was removed" in source.outcome.skipped["main.c"], files(site)) == (True, before)
    assert source.propose(tables=["c"])["c"].state == "drafted"


def test_an_untouched_draft_is_brought_up_to_date_and_a_dry_run_writes_nothing(source):
    source.execute(TABLES).propose()
    before = files(source.site)
    text = source.execute("INSERT INTO a VALUES (1)").propose(dry_run=True)["a"].text
    assert files(source.site) == before
    source.propose()
    assert before["a.yaml"] != files(source.site)["a.yaml"] == text.encode()


def test_a_broken_file_is_reported_and_left_alone(source):
    (source.site.root / "assets" / "a.yaml").write_text("kye: id")
    assert list(source.execute(TABLES).propose()) == ["b"]
    assert source.outcome.problems[0].place == "assets/a.yaml:1"
    assert files(source.site)["a.yaml"] == b"kye: id"


def test_a_running_table_is_measured_by_its_journal(source, topic):
    source.site.table(type="copy_on_write")
    for second in range(100):
        topic.send("c", after={"id": second}, source=topic.source() | {"ts_ms": 1000 * second + 1})
    source.site.ingest(topic.records)
    [difference] = source.propose()["items"].differences
    assert (difference.setting, difference.new) == ("type", "merge_on_read")
    assert "100 changes in 99.0 s of its journal" in difference.why


def test_names_from_the_source_stay_text(source):
    odd = ["../x", "a\nkey: [z]", "${HOME}", "1st", "null", "Lån", "Løn", 'it\'\'s ""so"": #']
    script = (
        f'CREATE TABLE "{name}" ("{name}" int PRIMARY KEY, "{name} mail" text);' for name in odd
    )
    source.execute("".join(script)).propose()
    project = source.site.approve().ctx.project
    assert (project.broken, list(source.outcome.skipped)) == ({}, ["main.Løn"])
    expected = {name.replace('""', '"') for name in odd} - {"Løn"}
    assert {spec.key[0] for spec in project.tables.values()} == expected
    assert {spec.source.relation[1] for spec in project.tables.values()} == expected


def test_tables_of_one_name_are_told_apart_by_their_schemas(source):
    topics = [Topic(name=f"erp.{schema}.items") for schema in ("public", "old")]
    for topic in topics:
        topic.insert(id=1)
    assert list(source.propose(*topics)) == ["items", "old_items"]


def test_the_command_goes_from_an_address_to_approved_tables(empty_site, source, tmp_path):
    source.execute(TABLES)
    (empty_site.root / "resources" / "erp.yaml").unlink()
    [problem] = json.loads(empty_site.run("propose", "--json", expect=2).stdout)["problems"]
    assert "--database" in problem["remedy"]
    refusal = empty_site.run("propose", "--database", "postgresql://a:hunter2@b/c", expect=2).stderr
    assert ("ERP_PASSWORD" in refusal, "hunter2" in refusal) == (True, False)

    address = f"sqlite:///{tmp_path / 'erp.sqlite'}"
    told = json.loads(
        empty_site.run("propose", "--database", address, "--watch", 0, "--json").stdout
    )
    assert [(t["file"], t["key"]) for t in told["tables"]] == [
        ("assets/a.yaml", ["id"]),
        ("assets/b.yaml", ["id"]),
    ]
    assert all(d["evidence"] for d in told["tables"][0]["decisions"] if d["setting"] != "sources")
    empty_site.run("approve", "--all", "--by", "Kari", "--yes")
    assert list(empty_site.ctx.project.tables) == ["a", "b"]


def test_doctor_gives_every_fault_as_json(site):
    def faults():
        findings = json.loads(site.run("doctor", "--json", expect=2).stdout)
        return [finding["error"] for finding in findings if finding["level"] == "error"]

    site.table(personal_data={"subject": "user", "by": "id", "through": "itmes"}, approved=False)
    (site.root / "assets" / "bad.yaml").write_text("kye: id")
    assert [fault["place"] for fault in faults()] == ["assets/bad.yaml:1", "assets/items.yaml"]
    site.resources("all", spork={})
    assert faults()[0]["remedy"] == "Did you mean `spark`?"


def schema_accepts(document, schema=None):
    return jsonschema.Draft202012Validator(schema or table_schema()).is_valid(document)


def test_the_json_schema_accepts_what_the_loader_does(source):
    jsonschema.Draft202012Validator.check_schema(table_schema())
    source.execute(TABLES).propose()
    for path in [*ROOT.glob("assets/*.yaml"), *ROOT.glob("coexist_platform/demo/story/*.yaml")]:
        assert schema_accepts(YAML().load(path)), path
    assert schema_accepts(YAML().load(source.site.root / "assets" / "a.yaml"))
    short_forms = {"key": "id", "index": "bloom", "partition_by": "at", "engines": "delta"}
    for settings in (short_forms, *DECISIONS):
        source.site.table(approved=False, **settings)
        assert schema_accepts(json.loads(files(source.site)["items.yaml"])), settings
    assert schema_accepts(YAML().load(ROOT / "resources" / "register.yaml"), resources_schema())


@pytest.mark.parametrize(
    "fault",
    [{"kye": "id"}, {"type": "mor"}, {"retention": 7}, {"index": {"bucket": 4}}, {"sources": 1}],
)
def test_the_json_schema_refuses_a_mistake(fault):
    table = {"key": ["id"], "sources": {"erp": {"topic": TOPIC}}}
    assert (schema_accepts(table), schema_accepts(table | fault)) == (True, False)


def test_the_published_schema_is_current():
    assert json.loads((ROOT / "assets" / "table.schema.json").read_text()) == table_schema()
