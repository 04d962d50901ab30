"""A copy of a table that knows nothing but its change feed."""

import time
from datetime import UTC, datetime

from coexist_platform import Version


class Replica:
    def __init__(self, key="id"):
        self.key = key
        self._rows = {}

    def apply(self, changes, is_snapshot):
        if is_snapshot:
            self._rows.clear()
        for change in changes:
            old = self._rows.pop(change["key"][self.key], None)
            if "before" in change:
                assert change["before"] == old
                assert (change["op"] == "insert") == (old is None)
            assert (change["op"] == "delete") == (change["after"] is None)
            if change["after"]:
                self._rows[change["key"][self.key]] = change["after"]

    def follow(self, table, consumer, **choices):
        with table.changes(consumer=consumer, **choices) as changes:
            self.apply(listed(changes), changes.is_snapshot)

    def rekey(self, key):
        self.key, self._rows = key, {row[key]: row for row in self._rows.values()}

    @property
    def rows(self):
        return by_id(self._rows.values())


def listed(changes):
    return changes.to_batches().read_all().to_pylist()


def rows_of(table, **choices):
    read = table.to_batches if isinstance(table, Version) else table.snapshot_batches
    return by_id(read(**choices).read_all().to_pylist())


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


def moment():
    """Now, in a millisecond that no commit shares."""
    time.sleep(0.002)
    now = datetime.now(UTC)
    time.sleep(0.002)
    return now
