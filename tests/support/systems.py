"""An ERP and a CRM that both have the customers, each logging whole rows."""

import json
from collections import Counter
from dataclasses import replace

from coexist_platform.core.records import TopicExtent
from coexist_platform.core.signature import signed
from coexist_platform.ingest.table_ingest import TableIngest
from coexist_platform.migration.conflicts import shown_conflicts
from coexist_platform.migration.handover import hand_over
from coexist_platform.migration.write_back.resolving import resolve
from tests.support.events import Topic
from tests.support.feeds import feed_of

ERP = {"id": "int32", "name": "string", "phone": "string", "country": "string"}
CRM = {"no": "int32", "title": "string", "telephone": "string", "country": "string"}
PARTS = [
    {"process": "contact", "columns": ["phone"]},
    {"process": "export", "rows": {"country": ["SE"]}},
]


class System:
    """A database table. Its clock and its log are its own, and far from the other's."""

    def __init__(self, name, columns, key, starts_at=0, table="items", partitions=1):
        self.name, self.key, self.rows = name, key, {}
        self.topic = Topic(columns, [key], f"{name}.public.{table}", partitions)
        self.topic._lsn = iter(range(starts_at + 1000, 10**15, 10))

    def insert(self, *values):
        row = dict(zip(self.topic.columns, values, strict=True))
        self.rows[row[self.key]] = row
        return self.topic.send("c", after=row)

    def update(self, key, **changes):
        old = self.rows[key]
        self.rows[key] = old | changes
        return self.topic.send("u", old, self.rows[key])

    def delete(self, key):
        return self.topic.delete(**self.rows.pop(key))

    def snapshot(self):
        self.topic.snapshot(*self.rows.values())

    @property
    def extent(self):
        ends = Counter(record.partition for record in self.topic.records)
        return TopicExtent(self.topic.name, "", dict.fromkeys(ends, 0), dict(ends))


class Systems:
    def __init__(self, site, crm=None, mapping=None, partitions=1, **settings):
        self.site, self.counts = site, Counter()
        self.erp = System("erp", ERP, "id", 10**12, partitions=partitions)
        self.crm = crm or System("crm", CRM, "no", partitions=partitions)
        self.all = [self.erp, self.crm]
        columns = {"id": "no", "name": "title", "phone": "telephone"}
        self.mapping = {"topic": self.crm.topic.name, "columns": columns} | (mapping or {})
        self.declare(**settings)

    def declare(self, **settings):
        sources = {"erp": {"topic": self.erp.topic.name}, "crm": self.mapping}
        spec = {"key": ["id"], "sources": sources, "process": "customers", "parts": PARTS}
        (self.site.root / "assets" / "items.yaml").write_text(json.dumps(spec | settings))
        self.site.approve()

    def step(self, system, records=None):
        """Returns what it is left waiting for."""
        feed = feed_of(system.topic.records[:records])
        ingest = TableIngest(self.site.ctx, self.site.spec().through(system.name), feed)
        while progress := ingest.step():
            self.counts += progress.counts
            if progress.waits_for:
                return progress.waits_for
        return None

    def ingest(self, *systems):
        while any([self.step(system) for system in systems or self.all]):  # noqa: C419
            pass

    @property
    def ctx(self):
        """Its Kafka is these topics."""
        ctx, extents = self.site.ctx, {s.topic.name: s.extent for s in self.all}
        ctx.sources.look = lambda specs: {s.stream_name: extents.get(s.source.topic) for s in specs}
        ctx.sources.settings = ctx.project.source
        return replace(ctx)

    def hand_over(self, process, to="crm", force=True):
        return hand_over(self.ctx, process, to, signed("Kari", "A test"), force=force)

    def conflicts(self):
        shown = shown_conflicts(self.site.ctx.store(self.site.spec()))
        return [(c.source, c.kind, c.key["id"], c.theirs, c.register) for c in shown]

    def resolve(self, kept, *numbers):
        return resolve(self.site.ctx, self.site.spec(), numbers or None, kept, signed("Kari"))
