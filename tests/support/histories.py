"""Seeded changes to a table, with the rows that it should have after each of them."""

import random

from tests.support.events import Topic

# Beyond ASCII and beyond 16 bits, Hudi's separators, and two with one hash.
KEYS = ["", "7", "Aa", "BB", "blåbær", "東京", "😀", "a😀b", "a:1,b:2", "%", "__null__", "x" * 300]
KEYS += [f"key {n}" for n in range(20)]


class History:
    def __init__(self, seed):
        self.dice, self.rows = random.Random(seed), {}
        self.topic = Topic({"id": "string", "place": "string", "amount": "int64"})
        self.states, self.changes = {0: []}, []
        """The rows after that many records; each change as the journal should have it."""

    def advance(self, count):
        """Returns the keys that it has changed."""
        keys = self.dice.choices(KEYS, k=count)
        for key in keys:
            before = self.rows.pop(key, None)
            if before and self.dice.random() < 0.3:
                self.topic.send("d", before={"id": key})
            else:
                self.rows[key] = row = (key, self.dice.choice("abc"), len(self.topic.records))
                after = dict(zip(self.topic.columns, row, strict=False))
                self.topic.send("u" if before else "c", after=after)
            after = self.rows.get(key)
            op = "update" if before and after else "insert" if after else "delete"
            self.changes.append((op, before, after))
            self.states[len(self.topic.records)] = sorted(self.rows.values())
        return set(keys)

    @property
    def now(self):
        return self.states[len(self.topic.records)]


def as_tuples(rows):
    return sorted(zip(*rows.select(["id", "place", "amount"]).to_pydict().values(), strict=True))
