"""The commands, where no table has been written."""

import json
import subprocess
import sys

import pytest

from tests.support.captures import CAPTURES

HEAVY = {"pyspark", "dagster", "pandas", "pyiceberg", "deltalake"}


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("cli.main", HEAVY | {"pyarrow", "sqlalchemy", "confluent_kafka"}),
        ("monitoring.status", HEAVY | {"pandas"}),
        ("embedded.leftovers", HEAVY | {"psycopg"}),
        ("register", HEAVY | {"sqlalchemy", "confluent_kafka"}),
    ],
)
def test_heavy_libraries_load_only_where_used(module, absent):
    code = f"import sys, coexist_platform.{module}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert absent & set(loaded.stdout.split()) == set()


def test_status_says_why_it_cannot_see_kafka(site):
    [status] = json.loads(site.run("status", "--json").stdout)
    assert (status["table"], status["state"], status["lag_records"]) == ("items", "offline", None)
    assert "coexist up" in status["problem"]
    assert "coexist up" in site.run("ingest", expect=1).stderr


@pytest.mark.parametrize("command", ["status", "check", "doctor", "ingest", "show bad"])
def test_a_broken_table_file_is_a_wrong_file(site, command):
    (site.root / "assets" / "bad.yaml").write_text("key: [a]\nsorces: {}\n")
    assert "assets/bad.yaml:2: `sorces`" in site.run(*command.split(), expect=2).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("show itmes", "Did you mean `items`?"),
        ("show items --as-of tuesday", "17 digits"),
        ("show items --where status", "That is no test"),
        ("changes items --resync", "Only a consumer"),
        ("consumers reset nobody", "It has read nothing"),
        ("status --project nowhere", "coexist init"),
        ("ingest --events missing.jsonl", "No such file"),
        ("ingest --events . --continuous", "A file has an end"),
        ("dead-letters show 5", "none with that number"),
        ("dead-letters discard", "Nothing is chosen"),
        ("rebuild items", "nothing to rebuild"),
        ("doctor --connector assets/items.yaml", "not a connector's settings"),
    ],
)
def test_a_wrong_call_exits_2_with_its_remedy(site, arguments, words):
    done = site.run(*arguments.split(), expect=2)
    assert (words in done.stderr, done.stdout) == (True, "")


def test_init_makes_a_project_that_passes_the_doctor(empty_site):
    empty_site.run("init", "--project", "new")
    findings = json.loads(empty_site.run("doctor", "--project", "new", "--json").stdout)
    assert {finding["subject"] for finding in findings} == {
        "tables",
        "storage",
        "spark",
        "dagster",
    }


def test_the_doctor_reads_a_connectors_saved_settings(site):
    done = site.run("doctor", "--connector", CAPTURES / "types-avro" / "connector.json", expect=1)
    assert "skipped.operations: It hides truncates. Set it to `none`." in done.stdout
