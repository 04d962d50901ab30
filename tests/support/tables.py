"""Tables on real Hudi that need no Spark, filled and changed in a line each."""

from datetime import date

from tests.support.events import Topic, semantic

DATE = semantic("int32", "time.Date")
TODAY = (date.today() - date(1970, 1, 1)).days  # noqa: DTZ011


class Tables:
    def __init__(self, site):
        self.site, self.topics = site, {}

    def add(self, name, columns, *rows, key=("id",), **settings):
        """A column that is only named is text, and `id` is a number unless it is among them."""
        if not isinstance(columns, dict):
            columns = dict.fromkeys(columns.split(), "string")
        self.topics[name] = topic = Topic({"id": "int32"} | columns, key, f"erp.public.{name}")
        self.declare(name, **settings)
        topic.snapshot(*(dict(zip(topic.columns, row, strict=False)) for row in rows))
        self.site.ingest(topic.records, name)

    def declare(self, name, **settings):
        topic = self.topics[name]
        self.site.table(name, topic.key, topic.name, append_only=not topic.key, **settings)

    def send(self, name, *row, op="u"):
        topic = self.topics[name]
        topic.send(op, after=dict(zip(topic.columns, row, strict=False)))
        self.site.ingest(topic.records, name)

    def column(self, name, column="id"):
        return [row[column] for row in sorted(self.site.rows(name), key=lambda row: row["id"])]


def customer(by="id", **more):
    return {"subject": "customer", "by": by, **more}
