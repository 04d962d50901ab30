"""An approval applies from the next batch, and a new `exclude` reaches what is stored."""

import pytest

from coexist_platform.core.errors import Reapproved, TableStopped
from coexist_platform.ingest.catch_up import ingest_file
from coexist_platform.ingest.table_ingest import TableIngest
from coexist_platform.proposals.consequences import consequences
from coexist_platform.table.exclusions import excluded_columns
from coexist_platform.table.stored import StoredTable
from tests.support.engines import files_holding
from tests.support.events import Topic, semantic, write_capture
from tests.support.feeds import feed_of
from tests.support.people import SECRET
from tests.support.systems import Systems
from tests.support.typed_events import TypedTopic

COLUMNS = {"id": "int32", "hash": "string", "until": semantic("string", "time.ZonedTimestamp")}
EXCLUDED = {"source": {"exclude": ["hash"]}}


@pytest.fixture
def topic():
    return Topic(COLUMNS)


def test_stored_values_leave_the_table_the_journal_and_the_dead_letters(site, topic):
    topic.insert(id=1, hash=f"{SECRET} old"), topic.update(id=1, hash=SECRET)
    topic.insert(id=2, hash=SECRET, until="infinity")
    topic.damage(topic.insert(id=3, hash=SECRET))
    site.ingest(topic.records)
    assert "ledger.sqlite" in files_holding(site, SECRET)

    ctx = site.table(approved=False, **EXCLUDED).ctx
    told = " ".join(consequences(ctx, ctx.project.proposals["items"]))
    assert "The stored values of `hash` are removed for good" in told
    site.approve().ingest(topic.records)
    assert (site.values(), files_holding(site, SECRET)) == ([(1, None, None)], [])
    assert [change[0] for change in site.changes()] == ["insert", "update"]
    assert site.table(on_infinity="set_null", **EXCLUDED).replay() == {"replayed": 1, "open": 1}


def test_an_avro_dead_letter_loses_the_value_and_can_still_be_replayed(site):
    topic = TypedTopic()
    topic.change(1, text="other"), topic.change(2, text=SECRET, day=-2_147_472_692)
    site.table(source={"exclude": ["text"]}), topic.ingest(site)
    [letter] = site.letters()
    decoder = site.ctx.sources.decoder(site.spec(), topic)
    assert (decoder.decode([letter.record])["fault"][0].as_py(), files_holding(site, SECRET)) == (
        None,
        [],
    )


def test_a_conflict_loses_the_value_once_no_source_sends_it(empty_site):
    site, systems = empty_site, Systems(empty_site, parts=[])
    for system in systems.all:
        system.insert(1, "Ås", SECRET, "NO")
    systems.ingest(), systems.crm.update(1, telephone=f"{SECRET}2", title="Stray"), systems.ingest()
    erp = {"topic": systems.erp.topic.name, "exclude": ["phone"]}
    systems.declare(parts=[], sources={"erp": erp, "crm": systems.mapping}), systems.ingest()
    assert site.rows()[0]["phone"] == SECRET

    crm = systems.mapping | {"columns": {"id": "no", "name": "title"}, "exclude": ["telephone"]}
    systems.declare(parts=[], sources={"erp": erp, "crm": crm}), systems.ingest()
    assert [conflict[3] for conflict in systems.conflicts()] == [{"name": "Stray"}]
    assert (site.rows()[0]["phone"], files_holding(site, SECRET)) == (None, [])


def test_a_removal_that_is_cut_short_is_done_again(site, topic, monkeypatch):
    def die(*_):
        raise KeyboardInterrupt

    site.ingest([topic.insert(id=1, hash=SECRET)]), site.table(**EXCLUDED)
    with monkeypatch.context() as patch:
        patch.setattr(StoredTable, "rewrite", die)
        with pytest.raises(KeyboardInterrupt):
            site.ingest(topic.records)
    site.ingest(topic.records)
    assert site.values() == [(1, None, None)]


def test_a_misspelt_exclusion_stops_a_table_that_has_rows(site, topic):
    site.ingest([topic.insert(id=1)]), site.table(source={"exclude": ["HASH"]})
    with pytest.raises(TableStopped, match="Did you mean `hash`"):
        site.ingest([topic.insert(id=2, hash=SECRET)])
    assert files_holding(site, SECRET) == []


def test_an_ingest_under_way_takes_an_approval_at_its_next_batch(
    site, topic, tmp_path, monkeypatch
):
    def commit(store, writer, write, real=StoredTable.commit):
        stored.append(write.rows.to_pylist())
        checkpoint = real(store, writer, write)
        site.table(**EXCLUDED)
        return checkpoint

    stored, ctx = [], site.resources("small", ingest={"batch_size": "2 kB"}) or site.ctx
    for n in range(10):
        topic.insert(id=n, hash=SECRET)
    monkeypatch.setattr(StoredTable, "commit", commit)
    path = write_capture(tmp_path / "events.jsonl", topic.records)
    [(_, outcome)] = ingest_file(ctx, [site.spec()], path, named=True)
    assert (outcome.error, len(site.rows()), files_holding(site, SECRET)) == (None, 10, [])
    assert (SECRET in str(stored[0]), SECRET in str(stored[1:])) == (True, False)


def test_a_first_load_of_many_batches_is_not_committed_under_an_old_approval(site, monkeypatch):
    def journal(store, writer, write, real=StoredTable._journal):
        real(store, writer, write), site.table(source={"exclude": ["text"]})

    topic = TypedTopic()
    topic.rows = {key: topic.row(key) | {"text": SECRET} for key in range(200)}
    topic.snapshot(range(200)), site.resources("small", ingest={"batch_size": "2 kB"})
    ingest = TableIngest(site.ctx, site.spec(), feed_of(topic.records), topic)
    with monkeypatch.context() as patch:
        patch.setattr(StoredTable, "_journal", journal)
        with pytest.raises(Reapproved):
            ingest.step()
    assert site.rows() == []
    topic.ingest(site)
    assert (len(site.rows()), files_holding(site, SECRET)) == (200, [])


def test_a_letter_that_has_lost_a_value_is_not_replayed_as_if_it_were_whole(site, topic):
    site.ingest([topic.insert(id=1, hash=SECRET, until="infinity")])
    site.table(**EXCLUDED).ingest(topic.records)
    assert site.table(on_infinity="set_null").replay() == {"open": 1}
    assert "has lost a value" in site.letters()[0].cause


@pytest.mark.parametrize("by", ["hash", "id"])
def test_a_column_that_an_erasure_needs_cannot_be_excluded(site, by):
    hold = {"from": "until", "for": "5 years", "basis": "The law"}
    person = {"personal_data": {"subject": "customer", "by": by}, "legal_hold": hold}
    site.table(source={"exclude": ["hash" if by == "hash" else "until"]}, **person)
    assert "an erasure needs it" in str(site.ctx.project.file_errors["items"])


def test_a_source_that_never_sent_a_column_does_not_clear_it(empty_site):
    mapping = {"columns": {"id": "no", "name": "title"}, "exclude": ["phone", "telephone"]}
    site, systems = empty_site, Systems(empty_site, mapping=mapping, parts=[])
    for system in systems.all:
        system.insert(1, "Ås", "11", "NO")
    systems.ingest()
    del systems.erp.topic.columns["phone"]
    systems.erp.insert(2, "Bø", "NO"), systems.ingest()
    stored = site.store().checkpoint()
    as_released = stored.with_stream("crm", stored.stream("crm").but(excluded=()))
    assert excluded_columns(site.ctx.project, site.spec(), as_released) == []
