import json

from coexist_platform.erasure import events
from coexist_platform.erasure.subjects import matcher_for
from coexist_platform.ingest.source_stream import SourceStream
from tests.support.people import SECRET


def test_records_that_stop_the_table_are_passed_over_together(site, people, monkeypatch):
    def read(*arguments, real=events._read):
        tries.append(arguments)
        return real(*arguments)

    site.erase(7)
    ctx, spec, topic, tries = site.ctx, site.spec("orders"), people.orders, []
    without_schema = json.dumps({"op": "c", "before": None, "after": {"id": 1}}).encode()
    for _ in range(20):
        topic.append(None, without_schema), topic.insert(id=9, customer_id=7, note=SECRET)
    monkeypatch.setattr(events, "_read", read)
    matcher = matcher_for(ctx.store(spec), ctx.ledger.suppressions.whole())
    changes = ctx.sources.decoder(spec).decode(topic.records[2:])
    readings = events.read_events(SourceStream.of(ctx, spec), matcher, changes)
    assert [(one.exposes, one.is_certain) for one in readings] == [(set(), False), ({1}, True)] * 20
    assert len(tries) == 2
