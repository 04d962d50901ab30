"""A dictionary that plays a database, acting at random."""

import json

from tests.support.events import UNAVAILABLE, Topic

COLUMNS = {"id": "int32", "code": "string", "amount": "int64", "text": "string"}


class Database:
    def __init__(self, chance, *, logs_whole_rows):
        self.chance = chance
        self.logs_whole_rows = logs_whole_rows
        self.topic = Topic(COLUMNS, partitions=chance.choice([1, 3]))
        self.rows = {number: self.new_row(number) for number in range(4)}
        self.changes = len(self.rows)
        self.saved_offset = len(self.topic.snapshot(*self.rows.values()))

    def new_row(self, number):
        unique = self.chance.getrandbits(40)
        return {"id": number, "code": f"c,{unique}:|%", "amount": unique, "text": f"text {unique}"}

    def sent(self, row, old):
        is_left_out = not self.logs_whole_rows and row["text"] == old["text"]
        return row | {"text": UNAVAILABLE} if is_left_out else row

    def act(self):
        number = self.chance.randrange(10)
        if number not in self.rows:
            self.rows[number] = self.new_row(number)
            self.topic.send("c", after=self.rows[number])
            self.changes += 1
            return
        actions = {self.update: 10, self.delete: 3, self.change_key: 3, self.crash: 2}
        actions |= {self.truncate: 0.3, self.snapshot_one: 1}
        self.chance.choices(list(actions), list(actions.values()))[0](self.rows[number])

    def update(self, old):
        column = self.chance.choice(["amount", "amount", "text", "code"])
        row = self.rows[old["id"]] = old | {column: self.new_row(0)[column]}
        self.topic.send("u", old if self.logs_whole_rows else None, self.sent(row, old))
        self.changes += 1

    def delete(self, old):
        self.topic.delete(id=self.rows.pop(old["id"])["id"])
        self.changes += 1

    def change_key(self, old):
        number, source = self.chance.randrange(10, 10**6), self.topic.source()
        self.rows[number] = self.rows.pop(old["id"]) | {"id": number}
        self.topic.delete(source, id=old["id"])
        header = [("__debezium.oldkey", json.dumps({"id": old["id"]}).encode())]
        after = self.sent(self.rows[number], old)
        self.topic.send("c", after=after, source=source, headers=self.chance.choice([header, ()]))
        self.changes += 2

    def truncate(self, _):
        self.changes += len(self.rows)
        self.rows.clear()
        self.topic.truncate()

    def snapshot_one(self, row):
        self.topic.send("r", after=row, source=self.topic.source() | {"snapshot": "incremental"})
        self.saved_offset = len(self.topic.records)

    def crash(self, _):
        unsaved = self.topic.records[self.saved_offset :]
        # A delete and its tombstone share a source offset, so they are sent again together.
        starts = [n for n, record in enumerate(unsaved) if record.value is not None]
        self.topic.redeliver(unsaved[self.chance.choice(starts[-6:]) :] if starts else [])
        self.saved_offset = len(self.topic.records)
