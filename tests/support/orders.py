"""Orders and their lines, each order made in one transaction."""

import json

from coexist_platform import Register
from coexist_platform.read.results import Version
from coexist_platform.read.together import common_points
from coexist_platform.read.versions import VersionRead
from tests.support.events import Topic
from tests.support.replica import rows_of

NAMES = ("orders", "lines")


class Shop:
    def __init__(self, site, prefix="erp"):
        self.site = site
        self.transactions = Topic(name=f"{prefix}.transaction")
        self.orders = Topic(name=f"{prefix}.public.orders")
        self.lines = Topic({"id": "int32", "no": "int32"}, ("id", "no"), f"{prefix}.public.lines")
        for name, topic in zip(NAMES, (self.orders, self.lines), strict=True):
            site.table(name, topic.key, topic.name)

    def order(self, number):
        source = self.orders.source()
        self.lines.send("c", after={"id": number, "no": 1}, source=source)
        # A later change in the transaction: its place in the log is further on.
        later = source | {"sequence": source["sequence"].replace('1"]', '5"]')}
        self.orders.send("c", after={"id": number}, source=later)
        self.lines.send("c", after={"id": number, "no": 2}, source=later)
        counts = {"public.orders": 1, "public.lines": 2, "public.others": 1}
        changed = [{"data_collection": name, "event_count": n} for name, n in counts.items()]
        for status, tables in (("BEGIN", None), ("END", changed)):
            marker = {
                "status": status,
                "id": f"{source['txId']}:{len(status)}",
                "data_collections": tables,
            }
            self.transactions.append(None, json.dumps(marker | {"ts_ms": source["ts_ms"]}).encode())

    def together(self, as_of=None):
        """The order numbers in each table."""
        ctx = self.site.ctx
        with ctx.sources:
            points = common_points(ctx, ctx.project.select(NAMES), as_of)
        versions = map(Version, map(VersionRead, map(self.site.store, NAMES), points))
        return [[row["id"] for row in rows_of(version)] for version in versions]

    def queried(self, as_of=None):
        """The same, by SQL."""
        query = "SELECT (SELECT list(id ORDER BY id) FROM orders), list(id ORDER BY id) FROM lines"
        answer = Register(self.site.root).sql_batches(query, as_of=as_of).read_all()
        return [column[0].as_py() for column in answer.columns]


def whole(last):
    return [list(range(1, last + 1)), sorted(2 * list(range(1, last + 1)))]
