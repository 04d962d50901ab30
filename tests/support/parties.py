"""An ERP that keeps a customer in four tables. SQLite holds its rows, and runs the join afresh."""

import itertools
import json
import sqlite3
from collections import Counter

from tests.support.events import Topic, write_capture

TABLES = {
    "party": {"id": "int32", "name": "string", "active": "boolean", "credit": "int32"},
    "address": {
        "id": "int32",
        "party": "int32",
        "rank": "int32",
        "city": "string",
        "country": "int32",
    },
    "contact": {"id": "int32", "party": "int32", "kind": "string", "value": "string"},
    "country": {"id": "int32", "code": "string"},
}
ADDRESS = {
    "table": "address",
    "match": {"party": "id"},
    "first_by": ["rank", "id"],
    "columns": {"city": "city"},
}
COUNTRY = {"table": "country", "match": {"id": "address.country"}, "columns": {"land": "code"}}
EMAIL = {
    "table": "contact",
    "match": {"party": "id"},
    "where": {"kind": "email"},
    "first_by": ["id"],
    "columns": {"email": "value"},
}
PHONE = EMAIL | {
    "where": {"kind": ["phone", None]},
    "first_by": ["id desc"],
    "columns": {"phone": "value"},
}
SOURCE = {
    "from": "party",
    "where": {"active": True},
    "join": [ADDRESS, COUNTRY, EMAIL, PHONE],
    "computed": {"label": "name || ', ' || city", "cents": "credit * 100"},
    "exclude": ["active", "credit"],
}
QUERY = """
    SELECT p.id, p.name, a.city, c.code,
        (SELECT value FROM contact WHERE party = p.id AND kind = 'email' ORDER BY id),
        (SELECT value FROM contact WHERE party = p.id AND coalesce(kind, 'phone') = 'phone'
         ORDER BY id DESC),
        p.name || ', ' || a.city, p.credit * 100
    FROM party p
    LEFT JOIN address a
        ON a.id = (SELECT id FROM address WHERE party = p.id ORDER BY rank NULLS LAST, id)
    LEFT JOIN country c ON c.id = a.country
    WHERE p.active ORDER BY p.id
"""
COLUMNS = ("id", "name", "city", "land", "email", "phone", "label", "cents")


class Parties:
    def __init__(self, site, prefix="erp", **settings):
        """`settings` has more of each input's file, by its name."""
        self.site, self.database = site, sqlite3.connect(":memory:", check_same_thread=False)
        self.topics = {n: Topic(its, name=f"{prefix}.public.{n}") for n, its in TABLES.items()}
        self.markers, self._clock = Topic(name=f"{prefix}.transaction"), Topic()
        self._files, self._counts = itertools.count(), Counter()
        self._sources = self._clock.transaction()
        for name, topic in self.topics.items():
            self.database.execute(f"CREATE TABLE {name} ({', '.join(topic.columns)})")
            site.table(name, topic=topic.name, **settings.get(name, {}))

    def declare(self, name="customers", source=None, approved=True, **settings):
        spec = {"key": ["id"], "sources": {"erp": source or SOURCE}} | settings
        (self.site.root / "assets" / f"{name}.yaml").write_text(json.dumps(spec))
        return self.site.approve() if approved else None

    def row(self, table, id_):
        found = self.database.execute(f"SELECT * FROM {table} WHERE id = ?", [id_]).fetchone()
        row = found and dict(zip(TABLES[table], found, strict=True))
        return row and {n: bool(v) if n == "active" else v for n, v in row.items()}

    def put(self, table, id_, *values, **changes):
        old = self.row(table, id_)
        new = old or dict.fromkeys(TABLES[table])
        new = new | dict(zip(TABLES[table], (id_, *values), strict=False)) | changes
        self.database.execute(f"DELETE FROM {table} WHERE id = ?", [id_])
        self.database.execute(
            f"INSERT INTO {table} VALUES ({','.join('?' * len(new))})", [*new.values()]
        )
        self.topics[table].send("u" if old else "c", old, new, self.next_source(table))
        return self

    def delete(self, table, id_):
        if old := self.row(table, id_):
            self.database.execute(f"DELETE FROM {table} WHERE id = ?", [id_])
            self.topics[table].delete(self.next_source(table), **old)
        return self

    def commit(self):
        source = next(self._sources)
        counts = [
            {"data_collection": f"public.{t}", "event_count": n} for t, n in self._counts.items()
        ]
        for status, tables in (("BEGIN", None), ("END", counts)):
            marker = {"status": status, "id": f"{source['txId']}:1", "data_collections": tables}
            self.markers.append(None, json.dumps(marker | {"ts_ms": source["ts_ms"]}).encode())
        self._sources, self._counts = self._clock.transaction(), Counter()

    def seed(self):
        self.put("country", 1, "NO").put("country", 2, "SE")
        self.put("party", 1, "Ada", True, 5).put("party", 2, "Bo", True, 7)
        self.put("address", 10, 1, 2, "Oslo", 1).put("address", 11, 1, 3, "Lund", 2)
        self.put("contact", 20, 1, "email", "ada@example.org").commit()
        return self

    def file(self):
        records = [record for topic in self.topics.values() for record in topic.records]
        return write_capture(self.site.root / f"events{next(self._files)}.jsonl", records)

    def ingest(self):
        self.site.ingest_file(path := self.file())
        path.unlink()

    def afresh(self):
        return self.database.execute(QUERY).fetchall()

    def joined(self, *names, table="customers"):
        return [tuple(map(row.get, names or COLUMNS)) for row in self.site.rows(table)]

    def change_at_random(self, random):
        def some(*values):
            return random.choice(values)

        party, word = some(1, 2, 3, 4, 5, None), some("a", "b", "c|d", "", None)
        table, id_ = some("party", "address", "address", "contact", "country"), random.randint(1, 6)
        values = {
            "party": (word, some(True, True, False), some(1, 2, None)),
            "address": (party, some(1, 2, None), word, some(1, 2, 3, None)),
            "contact": (party, some("email", "phone", "fax", None), word),
            "country": (word,),
        }
        return (
            self.delete(table, id_)
            if random.random() < 0.25
            else self.put(table, id_, *values[table])
        )

    def next_source(self, table):
        self._counts[table] += 1
        return next(self._sources)
