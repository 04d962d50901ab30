import pytest

from coexist_platform.core.errors import UsageError
from coexist_platform.project.loader import load_project, load_project_again
from coexist_platform.project.scaffold import create_project

SOURCES = "sources:\n  erp: {topic: erp.public.orders}\n"
TABLE = "key: [order_id]\n" + SOURCES


def load(site, content, name="assets/orders.yaml"):
    (site.root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    site.approve()
    return load_project(site.root)


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        ("kye: [a]\n" + SOURCES, 1, "`kye` is not a known key. Did you mean `key`?"),
        ("key: a\nsources:\n  erp:\n    topik: t\n", 4, "Did you mean `topic`?"),
        (TABLE + "index: {bucket: 4}\n", 4, "Did you mean `buckets`?"),
        (TABLE + "type: mor\n", 4, "It should be 'merge_on_read' or 'copy_on_write'."),
        (TABLE + "index:\n  buckets: 0\n", 5, "greater than or equal to 1"),
        (TABLE + "types:\n  a: strng\n", 5, "Did you mean `string`?"),
        (TABLE + "types: {a: decimal(12,2)}\n", 4, 'Quote it: "decimal(12,2)"'),
        (TABLE + "max_bad_records: 5\n", 4, "such as `10%`"),
        (TABLE + "key: [b]\n", 4, "given twice"),
        (TABLE + "description: ${NOT_SET_ANYWHERE}\n", 4, "NOT_SET_ANYWHERE is not set"),
        ("key: [a, a]\n" + SOURCES, 1, "same name twice"),
        ("key: [a]\nsources:\n\terp: {}\n", 3, "Indent with spaces"),
        ("key: [a]\nsources:\n  erp: {topic: a b}\n", 3, "as Kafka does"),
        ("key: [a]\nsources:\n  erp: {topic: t, columns: {beløp: x}}\n", 3, "Use `beloep`"),
        (SOURCES, 1, "Add `key: [column]`, or `append_only: true`"),
        ("", 1, "`sources` is missing"),
        ("- key\n", 1, "Write `name: value` pairs"),
    ],
)
def test_a_mistake_is_named_with_its_file_line_and_remedy(site, content, line, words):
    project = load(site, content)
    assert str(project.broken["orders"]).startswith(f"assets/orders.yaml:{line}: ")
    assert words in str(project.broken["orders"])
    assert list(project.tables) == ["items"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(site, encoding, newline):
    text = f"# Beløp\ndescription: Blåbær\n{TABLE}\n\n".replace("\n", newline)
    assert load(site, text.encode(encoding)).table("orders").description == "Blåbær"


@pytest.mark.parametrize(
    "content",
    [
        b"\x00\x01\x81",
        "a: &a [*a]\n",
        "a0: &a0 [x, x]\n"
        + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(16)),
        "key: !!python/object/apply:os.getcwd []\n" + SOURCES,
        "[" * 5000,
    ],
    ids=["binary", "cycle", "expansion", "tag", "nesting"],
)
def test_a_file_that_is_no_table_is_refused(site, content):
    assert "orders" in load(site, content).broken


def test_the_file_name_must_make_a_table_name(site):
    assert "Rename it to order_lines.yaml" in str(
        load(site, TABLE, "assets/order-lines.yml").broken
    )


def test_two_files_cannot_name_one_table(site):
    assert "same table name" in str(load(site, TABLE, "assets/items.yml").file_errors["items"])


def test_secrets_come_from_the_environment_and_are_never_shown(site, monkeypatch):
    monkeypatch.setenv("SECRET", "s3cret: {x}")
    kafka = "    kafka:\n      bootstrap_servers: [a:1, b:2]\n      options:\n"
    text = f"sources:\n  erp:\n{kafka}        sasl.password: ${{SECRET}}\n"
    project = load(site, text, "resources/erp.yaml")
    assert project.source("erp").kafka.options == {"sasl.password": "s3cret: {x}"}
    assert project.source("erp").kafka.bootstrap_servers == "a:1,b:2"
    assert "s3cret" not in repr(project)
    with pytest.raises(UsageError) as refusal:
        load(
            site,
            text + "    registry:\n      url: https://me:${SECRET}@host\n",
            "resources/erp.yaml",
        )
    assert "resources/erp.yaml:8" in str(refusal.value)
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    "setting",
    [
        "database: {url: 'postgresql://me:ab/Tr0ub4dor@host/erp'}",
        "database: {url: 'postgresql://me:123/Tr0ub4dor@host/erp'}",
        "database: {url: 'mysql://me@host/erp?passwd=Tr0ub4dor'}",
        "registry: {url: 'https://me:ab/Tr0ub4dor@host'}",
        "registry: {url: 'https://host/?token=Tr0ub4dor'}",
        "registry: {url: 'https://host', password: *Tr0ub4dor }",
        "registry: {url: 'https://host', password: !Tr0ub4dor!x }",
        "registry: {url: 'https://host', password: !Tr0ub4dor }",
        "registry: {url: 'https://host', password: ab,Tr0ub4dor}",
        "registry: {url: 'https://host', token: &Tr0ub4dor }",
        "registry: {url: 'https://host', password: #Tr0ub4dor\n    }",
        "database: {url: 'postgresql://me@host/erp', password: #Tr0ub4dor\n    }",
        "kafka: {bootstrap_servers: 'a:1', options: {sasl.password: #Tr0ub4dor\n    }}",
    ],
)
def test_a_misplaced_or_unquoted_password_is_refused_and_not_repeated(site, setting):
    with pytest.raises(UsageError, match=r"resources/erp\.yaml:3") as refusal:
        load(site, f"sources:\n  erp:\n    {setting}\n", "resources/erp.yaml")
    assert "Tr0ub4dor" not in str(refusal.value)


@pytest.mark.parametrize(("written", "told"), [("#" + "k" * 32, "Quote one"), ("short", "Use 32")])
def test_an_erasure_key_that_is_no_key_is_not_replaced_by_a_new_one(site, written, told):
    with pytest.raises(UsageError, match=rf"resources/key\.yaml:2: `erasure.key` .*{told}"):
        load(site, f"erasure:\n  key: {written}\n", "resources/key.yaml")


@pytest.mark.parametrize("written", ["007123", "1_000", "0x1F", "12e3", "1.50", "+47", "47"])
def test_text_that_looks_like_a_number_is_kept_as_written(site, written):
    kafka = f"{{bootstrap_servers: 'a:1', options: {{sasl.password: {written}}}}}"
    database = f"{{url: 'postgresql://me@host/erp', password: {written}}}"
    load(site, f"sources: {{erp: {{kafka: {kafka}, database: {database}}}}}", "resources/erp.yaml")
    codes = f"{{zone: {{{written}: x}}, post: {{x: {written}}}}}"
    project = load(site, f"key: id\nsources: {{erp: {{topic: t, codes: {codes}}}}}")
    source, codes = project.source("erp"), project.table("orders").source.codes
    assert [source.database.plain_password, source.kafka.options["sasl.password"]] == [written] * 2
    assert [*codes["zone"], str(codes["post"]["x"])] == [written] * 2


def test_a_setting_given_in_two_files_is_refused(site):
    load(site, "storage: {path: a}", "resources/a.yaml")
    with pytest.raises(
        UsageError, match=r"resources/b.yaml:1: `storage` is also set at resources/a"
    ):
        load(site, "storage: {path: b}", "resources/b.yaml")


def test_a_misspelt_source_does_not_fall_back_to_the_embedded_kafka(site):
    project = load(site, "sources: {erp1: {kafka: {bootstrap_servers: 'a:1'}}}", "resources/a.yaml")
    assert "Did you mean `erp1`?" in str(project.broken["items"])


def test_a_new_projects_examples_are_valid_and_nothing_is_overwritten(tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", "x")
    (tmp_path / "workspace.yaml").write_text("mine")
    create_project(tmp_path)
    for example in list(tmp_path.rglob("*.example")):
        example.rename(example.with_suffix(""))
    assert list(load_project(tmp_path).unapproved) == ["orders"]
    assert (tmp_path / "workspace.yaml").read_text() == "mine"


def test_a_project_is_parsed_again_only_when_a_file_has_changed(site):
    first = load_project_again(site.root)
    assert load_project_again(site.root) is first
    site.table(retention="8d")
    assert load_project_again(site.root).table("items").retention.days == 8
