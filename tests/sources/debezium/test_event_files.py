import json
import tracemalloc

import pytest

from coexist_platform.core.checkpoint import Stream
from coexist_platform.core.errors import UsageError
from coexist_platform.ingest.feeds import FileFeed
from coexist_platform.ingest.spool import spooled
from coexist_platform.sources.debezium import event_files
from tests.support.events import Topic, struct, wrapped, write_capture


@pytest.fixture
def records(topic):
    topic.snapshot({"id": 1, "name": "Blåbær ^ | # [x]"}, {"id": 2, "name": "b"})
    topic.update(id=2, name="line\u2028separator")
    topic.send("d", before={"id": 1})
    return topic.records


def text_of(data, **style):
    return json.dumps(json.loads(data), ensure_ascii=False, **style)


STYLES = {
    "lines": lambda rs: "\n".join(text_of(r.value) for r in rs),
    "blank lines": lambda rs: "\n\n  \n".join(text_of(r.value) for r in rs) + "\n\n",
    "one line": lambda rs: "".join(text_of(r.value) for r in rs),
    "pretty": lambda rs: "\n".join(text_of(r.value, indent=2) for r in rs),
    "array": lambda rs: json.dumps([json.loads(r.value) for r in rs], indent=1),
    "comments": lambda rs: "/* a\n * b */\n# c\n" + "\n// d\n".join(text_of(r.value) for r in rs),
    "keys and tabs": lambda rs: "\n".join(f"{text_of(r.key)}\t{text_of(r.value)}" for r in rs),
    "null keys": lambda rs: "\n".join(f"null\t{text_of(r.value)}" for r in rs),
}


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
@pytest.mark.parametrize("style", STYLES)
def test_a_file_reads_the_same_however_it_was_saved(
    site, records, tmp_path, style, encoding, newline
):
    (path := tmp_path / "events").write_text(STYLES[style](records), encoding, newline=newline)
    site.ingest_file(path)
    assert site.values() == [(2, "line\u2028separator")]
    assert (len(site.changes()), site.letters()) == (4, [])


@pytest.mark.parametrize("indent", [None, 2])
def test_a_damaged_event_is_dead_lettered_with_its_line(site, records, tmp_path, indent):
    texts = [text_of(record.value, indent=indent) for record in records]
    texts[2] = texts[2][:-40]
    (path := tmp_path / "events.json").write_text("\n".join(texts))
    site.ingest_file(path)
    line = sum(text.count("\n") + 1 for text in texts[:2]) + 1
    assert [letter.record.address for letter in site.letters()] == [f"events.json, line {line}"]
    assert site.values() == [(2, "b")]


def test_a_file_read_again_or_grown_repeats_nothing(site, records, tmp_path):
    for count in (3, 3, 4, 4):
        (path := tmp_path / "events").write_text(STYLES["lines"](records[:count]))
        site.ingest_file(path)
    assert [op for op, _, _ in site.changes()] == ["insert", "insert", "update", "delete"]


def test_events_go_to_the_table_that_reads_their_topic(site, tmp_path):
    ours, others = Topic(), Topic(name="erp.public.others")
    (path := tmp_path / "events").write_text(
        STYLES["lines"]([others.insert(id=2), ours.insert(id=1)])
    )
    site.table("others", topic=others.name).ingest_file(path)
    assert (site.values(), site.values("others")) == ([(1, None)], [(2, None)])


def test_events_of_another_topic_need_the_table_named(site, tmp_path):
    (path := tmp_path / "events").write_text(
        STYLES["lines"]([Topic(name="old.items").insert(id=1)])
    )
    with pytest.raises(UsageError, match=r"are for old\.items, which no chosen table reads"):
        site.ingest_file(path)
    site.ingest_file(path, "items")
    assert site.values() == [(1, None)]


def test_a_capture_with_an_endless_offset_is_refused(site, records, tmp_path):
    path = write_capture(tmp_path / "records.jsonl", records)
    path.write_text(path.read_text().replace('"offset": 0', '"offset": Infinity'))
    with pytest.raises(UsageError, match="This is not a Kafka record"):
        site.ingest_file(path)


def test_a_capture_with_a_broken_line_is_refused_whole(site, records, tmp_path):
    path = write_capture(tmp_path / "records.jsonl", records)
    path.write_text(path.read_text()[:-30])
    with pytest.raises(UsageError, match=r"records.jsonl:4: This is not a Kafka record"):
        site.ingest_file(path)
    assert site.values() == []


def test_avro_without_its_schemas_is_refused_and_not_dead_lettered(site, topic, tmp_path):
    path = write_capture(tmp_path / "records.jsonl", [topic.append(None, b"\0\0\0\0\1\2")])
    with pytest.raises(UsageError, match=r"schemas\.json"):
        site.ingest_file(path)
    assert site.letters() == []


@pytest.mark.parametrize("window", [1, 7, 100])
def test_a_file_reads_the_same_wherever_its_windows_end(tmp_path, topic, monkeypatch, window):
    lines = [topic.insert(id=n, name="blåbær").value.decode() for n in range(3)]
    pretty = json.dumps(json.loads(lines[0]), indent=2)
    path = tmp_path / "events.json"
    path.write_text(f"/* a\nb */[{pretty},\n{lines[1][:-9]}\nnull\n{{}}\t{lines[2]}]\n// end")
    whole = list(event_files.read_event_file(path))
    monkeypatch.setattr(event_files, "_WINDOW", window)
    assert (list(event_files.read_event_file(path)), len(whole)) == (whole, 4)


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    def peak(count):
        topic = Topic()
        path = write_capture(tmp_path / "events.jsonl", [topic.insert(id=n) for n in range(count)])
        tracemalloc.start()
        with spooled(path, tmp_path / "spill") as spool:
            feed, stream = FileFeed(spool, spool.topics), Stream()
            while fetched := feed.read(stream, 50_000, None):
                stream = stream.after(fetched.records)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (stream.records_read, list((tmp_path / "spill").iterdir())) == (count, [])
        return most

    monkeypatch.setattr(event_files, "_WINDOW", 10_000)
    monkeypatch.setattr(event_files, "_PIECES_TO_TELL_BY", 10)
    assert peak(2000) < 1.5 * peak(200)


def test_a_schemas_name_that_is_not_valid_text_does_not_end_the_file(site, tmp_path):
    event = wrapped(struct({"id": "int32"}, name="\ud800.Value"), {"id": 1})
    (path := tmp_path / "events.json").write_bytes(event)
    assert [topic for topic, _ in event_files.read_event_file(path)] == ["_"]
