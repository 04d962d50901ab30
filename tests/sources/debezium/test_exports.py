"""Topics as kcat, rpk and the console consumers print them."""

import json

import pytest

from tests.support.site import Site


def text(data, absent="null"):
    return absent if data is None else data.decode()


def lines(form, absent="null", end=""):
    def printed(records):
        fields = ({"k": text(r.key), "v": text(r.value, absent), "o": r.offset} for r in records)
        return "".join(form.format(**one) + "\n" for one in fields) + end

    return printed


def address(record):
    return {"topic": record.topic, "partition": 0, "offset": record.offset, "key": text(record.key)}


def kcat(record):
    headers = [part for name, value in record.headers for part in (name, value.decode())]
    return address(record) | {"ts": 1, "headers": headers, "payload": text(record.value, None)}


def rpk(record):
    headers = [{"key": name, "value": value.decode()} for name, value in record.headers]
    return address(record) | {"timestamp": 1, "headers": headers, "value": text(record.value, "")}


FORMS = {
    "kcat": lines("{v}", ""),
    "kcat -Z": lines("{v}", "NULL", "% Reached end of topic erp.public.items [0] at offset 5\n"),
    "kcat -K:": lines("{k}:{v}", ""),
    "kcat -K tab -Z": lines("{k}\t{v}", "NULL"),
    "kcat -J": lambda records: "\n".join(json.dumps(kcat(record)) for record in records),
    "rpk": lambda records: "\n".join(json.dumps(rpk(record), indent=2) for record in records),
    "console": lines("{v}", end="Processed a total of 5 messages\n"),
    "console with a separator": lines("{k} - {v}"),
    "console with everything": lines(
        "CreateTime:1790000000000\tPartition:0\tOffset:{o}\tNO_HEADERS\t{k}\t{v}"
    ),
    "console with headers": lines(
        '__debezium.context.taskId:0,__debezium.oldkey:{{"id":1}}\t{k}\t{v}'
    ),
    "console with schema ids": lines("{k}\t1\t{v}\t2"),
    "console with its log": lambda rs: (
        "[2026-01-05 10:00:00,000] INFO Values: {}\n" + lines("{v}")(rs)
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_export_gives_the_rows(site, topic, tmp_path, form):
    topic.snapshot({"id": 1, "name": "blåbær"}, {"id": 2, "name": "b"})
    topic.move({"id": 1, "name": "blåbær"}, {"id": 3, "name": "blåbær"}, topic.source())
    (path := tmp_path / "export").write_text(FORMS[form](topic.records))
    site.ingest_file(path)
    assert (site.values(), site.letters()) == ([(2, "b"), (3, "blåbær")], [])


@pytest.mark.parametrize("is_kcat", [False, True])
def test_avros_json_has_bytes_as_characters_whether_wrapped_or_not(site, tmp_path, is_kcat):
    row = {
        "id": 1,
        "price": "ABCD",
        "cost": {"bytes": "\u00ff"},
        "tags": {"array": [{"int": 1}, None]},
    }
    event = {"before": None, "after": {"Value": row}, "source": {}, "op": "c"}
    record = {
        "topic": "erp.public.items",
        "partition": 0,
        "offset": 0,
        "key": {"id": 1},
        "payload": event,
    }
    (path := tmp_path / "export").write_text(json.dumps(record if is_kcat else event))
    declared = {"id": "int", "tags": "array<int>"} | dict.fromkeys(
        ["price", "cost"], "decimal_bytes(12,2)"
    )
    site.table(source={"schema": declared}).ingest_file(path)
    assert site.rows() == [{"id": 1, "tags": [1, None], "price": "10948616.36", "cost": "-0.01"}]


def test_a_file_in_which_nothing_can_be_read_exits_1_with_the_cause(tmp_path):
    site = Site(tmp_path / "project", on_disk=True).table()
    (path := tmp_path / "export").write_text('{"hello": 1}\nnull\n{"hello": 2}\n')
    said = site.run("ingest", "items", "--events", path, expect=1).stderr
    assert "None of its events can be read" in said
    assert ("not a Debezium event" in said, len(site.letters())) == (True, 2)
