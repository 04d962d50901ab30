import contextlib
import gzip
import random
from pathlib import Path

import pytest

from coexist_platform.core.errors import UsageError
from coexist_platform.demo.dump.statements import open_dump
from tests.support.fuzzing import bounded, damaged

AWKWARD = (Path(__file__).parents[1] / "data" / "awkward.sql").read_text()


def read(tmp_path, content):
    (path := tmp_path / "dump.sql").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    with open_dump(path) as dump:
        return [
            (s.line, s.text, *(dump.copied_rows(s) if s.outline.startswith("COPY") else ()))
            for s in dump.statements()
        ]


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT 'a;''b', \"c;\"\"d\";",
        "SELECT E'a\\';b', 'c\\';",
        "SELECT 'a\n\\c other\n;';",
        "SELECT $$a;$$, $x$ $$; $x$, a$b$c;",
        "CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2);",
        "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN begin THEN 1 END; END;",
    ],
)
def test_a_semicolon_inside_a_statement_does_not_end_it(tmp_path, statement):
    found = read(tmp_path, f"-- It's;\n/* a /* b; */ ' */ {statement} SELECT 2")
    assert found == [(2, statement), (2 + statement.count("\n"), "SELECT 2")]


def test_an_old_dumps_backslashes_escape(tmp_path):
    assert len(read(tmp_path, "SET standard_conforming_strings = off; SELECT 'a\\';b';")) == 2


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("cp1252"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_a_dump_reads_the_same_however_it_was_saved(tmp_path, save):
    found = [(n, text.replace("\r", ""), *rows) for n, text, *rows in read(tmp_path, save(AWKWARD))]
    assert found == read(tmp_path, AWKWARD)


def test_a_declared_encoding_is_used(tmp_path):
    dump = "SET client_encoding = 'LATIN2';\nSELECT 'Łódź';".encode("latin2")
    assert read(tmp_path, dump)[1] == (2, "SELECT 'Łódź';")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("SELECT 1;\nSELECT 'a", r"dump.sql:2: The file ends inside"),
        ("COPY t FROM stdin;\n1\n", r"dump.sql:1: The file ends inside"),
        ("CREATE FUNCTION f() BEGIN ATOMIC SELECT 1;\nSELECT 2;", r"dump.sql:1: The file ends"),
        (b"PGDMP\x01", "pg_restore"),
        pytest.param(gzip.compress(b"SELECT 1;")[:-9], "damaged", id="cut-gzip"),
    ],
)
def test_what_is_no_whole_dump_is_refused(tmp_path, content, words):
    with pytest.raises(UsageError, match=words):
        read(tmp_path, content)


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzipped"])
def test_a_damaged_dump_is_read_or_refused_as_a_users_mistake(tmp_path, pack):
    dice, path, refused = random.Random(1), tmp_path / "dump.sql", 0
    sound = pack((Path(__file__).parents[1] / "data" / "awkward.sql").read_bytes())
    for _ in range(150):
        path.write_bytes(damaged(dice, sound))
        with bounded(), contextlib.suppress(UsageError):
            refused += 1
            with open_dump(path) as dump:
                list(dump.statements())
            refused -= 1
    assert refused > 5
