"""Ingest's rules for a keyed table with one source, a record at a time, on plain dictionaries."""

from tests.support.events import UNAVAILABLE

COMPARED = ("id", "person", "big", "text", "flag")


class Model:
    def __init__(self):
        self.rows, self.journal, self.letters = {}, [], []
        self.offsets, self.marks, self.records_read = {}, {}, 0
        self._applied, self._after_delete = set(), set()

    def take(self, partition, offset, key, envelope, *, is_unreadable):
        self.offsets[partition], self.records_read = offset + 1, self.records_read + 1
        if envelope is None:
            if partition not in self._after_delete:
                self._write(key, None, partition, offset)
            self._after_delete.discard(partition)
            return
        time_ms, is_live = envelope["source"]["ts_ms"], envelope["op"] != "r"
        change = repr(
            (key, envelope["op"], envelope["source"], envelope["before"], envelope["after"])
        )
        if is_unreadable:
            if time_ms >= self.marks.get(partition, 0):
                self.letters.append((partition, offset))
            return
        if is_live:
            self.marks[partition] = max(time_ms, self.marks.get(partition, 0))
            self._after_delete.discard(partition)
            self._after_delete |= {partition} if envelope["op"] == "d" else set()
            if change in self._applied:
                return
            self._applied.add(change)
        row = envelope["after"]
        if row and row["text"] == UNAVAILABLE:
            row = row | {"text": self.rows[key]["text"]}
        is_resent = envelope["op"] in "rc" and repr(row) == repr(self.rows.get(key))
        self._write(key, row, partition, offset, is_resent=is_resent)

    def _write(self, key, row, partition, offset, *, is_resent=False):
        before = self.rows.pop(key, None)
        self.rows |= {key: row} if row else {}
        op = "update" if before and row else "insert" if row else "delete"
        if is_resent or not (before or row):
            op, before, row = "unchanged", None, None
        self.journal.append((op, str(key), compared(before), compared(row), partition, offset))


def compared(row):
    return row and {name: row[name] for name in COMPARED}
