"""Offsets belong to a topic, whatever its source is called."""

from tests.erasure.test_staying_erased import Backup
from tests.ingest.test_dead_letters import COLUMNS, replay_with_the_cause_mended
from tests.support.events import TOPIC, Topic


def test_a_new_topic_is_read_from_its_start_and_the_old_one_from_where_it_was(site, topic):
    site.ingest([topic.insert(id=1), topic.insert(id=2)])
    other = Topic(name="erp2.public.items")
    other.source = topic.source
    site.table(topic=other.name).ingest([other.insert(id=number) for number in (3, 4, 5)])
    topic.insert(id=6), site.table().ingest(topic.records)
    assert [after[0] for _, _, after in site.changes()] == [1, 2, 3, 4, 5, 6]


def test_a_source_under_a_new_name_goes_on_where_it_was(site, topic):
    site.ingest([topic.insert(id=1, name="a"), topic.update(id=1, name="b")])
    topic.update(id=1, name="c")
    site.table(sources={"visma": {"topic": TOPIC}}).ingest(topic.records, source="visma")
    assert [after[1] for _, _, after in site.changes()] == ["a", "b", "c"]


def test_a_replay_that_a_restore_has_undone_fails_the_check_again(site, tmp_path):
    topic = Topic(COLUMNS)
    site.ingest([topic.insert(id=1), topic.insert(id=2, until="infinity")])
    backup = Backup(site, tmp_path / "backup")
    replay_with_the_cause_mended(site), site.ingest(topic.records)
    assert site.check("dead_letters").passed
    backup.restore_tables(), site.ingest(topic.records)
    assert "restored from before" in site.letters()[0].cause
    assert not site.check("dead_letters").passed
