"""A made-up table of orders, and its seeded changes as Debezium's PostgreSQL connector sends them.

A row's values follow from its id and its version, so one number for each row is all the state.
"""

import json
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.three_numbers.avro import NULL, binary, joined, number, present, text

SNAPSHOT_MS = 1_700_000_000_000
INSERTS, DELETES = 0.08, 0.02
RECENT = 0.02
"""Under the `recent` pattern, updates and deletes fall on this share of the rows, the newest."""
DAYS = 3 * 365

_DECIMAL = {
    "type": "bytes",
    "logicalType": "decimal",
    "precision": 14,
    "scale": 2,
    "connect.name": "org.apache.kafka.connect.data.Decimal",
    "connect.parameters": {"scale": "2", "connect.decimal.precision": "14"},
}
_COLUMNS = {
    "id": "long",
    "customer_id": "long",
    "status": "string",
    "amount": _DECIMAL,
    "currency": "string",
    "quantity": "int",
    "ordered_on": {"type": "int", "connect.name": "io.debezium.time.Date"},
    "changed_at": {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"},
    "reference": "string",
    "address": ["null", "string"],
    "note": ["null", "string"],
}
_SOURCE = {
    **dict.fromkeys(["version", "connector", "name"], "string"),
    "ts_ms": "long",
    "snapshot": ["string", "null"],
    "db": "string",
    "sequence": ["null", "string"],
    **{name: ["null", "long"] for name in ("ts_us", "ts_ns")},
    **dict.fromkeys(["schema", "table"], "string"),
    **{name: ["null", "long"] for name in ("txId", "lsn", "xmin")},
}
_STATUSES = pa.array(["open", "picked", "packed", "shipped", "invoiced", "paid"])
_CURRENCIES = pa.array(["NOK", "NOK", "SEK", "EUR"])
_STREETS = pa.array([f"Eksempel{kind} " for kind in ("veien", "gata", "bakken", "stien")])


def _record(name, fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }


KEY_SCHEMA = json.dumps(_record("Key", {"id": "long"}))
VALUE_SCHEMA = json.dumps(
    _record(
        "Envelope",
        {
            "before": ["null", _record("Value", _COLUMNS)],
            "after": ["null", "Value"],
            "source": _record("Source", _SOURCE),
            "op": "string",
            **{name: ["null", "long"] for name in ("ts_ms", "ts_us", "ts_ns")},
        },
    )
)


@dataclass(frozen=True)
class Messages:
    ids: np.ndarray
    keys: list
    values: list
    """None is a tombstone."""

    def __getitem__(self, part):
        return Messages(self.ids[part], self.keys[part], self.values[part])

    def __len__(self):
        return len(self.ids)


class Orders:
    def __init__(self, rows, schema_ids, *, has_before_images=True):
        self.first_rows = rows
        self.versions = np.zeros(rows, np.int64)
        """Below zero for a deleted row."""
        self._prefixes = [b"\0" + number.to_bytes(4, "big") for number in schema_ids]
        self._has_before_images = has_before_images
        self._dice = np.random.default_rng(rows)
        self._lsn = 10**10

    def snapshot(self):
        for first in range(0, self.first_rows, 100_000):
            ids = np.arange(first, min(first + 100_000, self.first_rows))
            after = present(self._encoded(ids, np.zeros_like(ids)))
            flags = pa.array(np.where(ids == self.first_rows - 1, "last", "true"))
            lsns = np.full(len(ids), self._lsn)
            source = _source(flags, b"null", lsns, SNAPSHOT_MS)
            values = self._envelopes(NULL, after, source, "r", SNAPSHOT_MS)
            yield Messages(ids, self._keys(ids), values.to_pylist())

    def changes(self, count, time_ms, pattern="uniform"):
        """Each in a transaction of its own. A tombstone follows each delete."""
        ids, ops, versions = self._draw(count, pattern)
        lsns = self._lsn + 200 * np.arange(1, count + 1)
        self._lsn = int(lsns[-1])
        before = present(self._encoded(ids, versions))
        if not self._has_before_images:
            before = pc.if_else(ops == "d", present(_filled(ids)), NULL)
        before = pc.if_else(ops == "c", NULL, before)
        after = pc.if_else(ops == "d", NULL, present(self._encoded(ids, versions + 1)))
        previous = joined(b'"', _digits(lsns - 56), b'"')
        source = _source("false", previous, lsns, time_ms)
        values = self._envelopes(before, after, source, pa.array(ops), time_ms)
        twice = np.repeat(np.arange(count), 1 + (ops == "d"))
        is_tombstone = np.diff(twice, prepend=-1) == 0
        values = values.take(pa.array(twice, mask=is_tombstone)).to_pylist()
        return Messages(ids[twice], self._keys(ids[twice]), values)

    def rows(self):
        """What the source now holds, in pieces."""
        ids = np.flatnonzero(self.versions >= 0)
        for first in range(0, len(ids), 10**6):
            some = ids[first : first + 10**6]
            yield pa.table(self._values(some, self.versions[some]))

    def _draw(self, count, pattern):
        rolls, known = self._dice.random(count), len(self.versions)
        ops = np.where(rolls < INSERTS, "c", np.where(rolls > 1 - DELETES, "d", "u"))
        lowest = int(known * (1 - RECENT)) if pattern == "recent" else 0
        ids = self._dice.integers(lowest, known, count)
        self.versions = np.append(self.versions, np.full((ops == "c").sum(), -1))
        ids[ops == "c"] = np.arange(known, len(self.versions))
        versions = np.empty(count, np.int64)
        for n, op in enumerate(ops.tolist()):
            while op != "c" and self.versions[ids[n]] < 0:
                ids[n] = self._dice.integers(lowest, known)
            versions[n] = self.versions[ids[n]]
            self.versions[ids[n]] = -1 if op == "d" else versions[n] + 1
        return ids, ops, versions

    def _values(self, ids, versions):
        fixed, changing = _noise(ids, -2), _noise(ids, versions)
        days = 19_000 + ids * DAYS // self.first_rows
        address = joined(
            _STREETS.take(fixed % 4).cast("binary"),
            _digits(fixed % 200),
            b", ",
            _digits(fixed % 9973),
        )
        return {
            "id": ids,
            "customer_id": fixed % (self.first_rows // 10),
            "status": _STATUSES.take(changing % 6),
            "amount": 2**15 + changing % (2**23 - 2**15),
            "currency": _CURRENCIES.take(fixed // 7 % 4),
            "quantity": changing % 97,
            "ordered_on": days,
            "changed_at": days * 86_400 * 10**6 + changing % 10**11,
            "reference": joined(b"PO-", _digits(fixed)).cast("string"),
            "address": address.cast("string"),
            "note": pc.if_else(
                changing % 5 == 0, joined(b"Ring ", _digits(changing % 10**8)).cast("string"), None
            ),
        }

    def _encoded(self, ids, versions):
        row = self._values(ids, versions)
        unscaled = row["amount"].astype(">i4").view(np.uint8).reshape(-1, 4)[:, 1:].copy()
        amounts = pa.FixedSizeBinaryArray.from_buffers(
            pa.binary(3), len(ids), [None, pa.py_buffer(unscaled)]
        )
        return joined(
            *(number(row["id"]), number(row["customer_id"]), text(row["status"])),
            *(binary(amounts.cast("binary")), text(row["currency"]), number(row["quantity"])),
            *(number(row["ordered_on"]), number(row["changed_at"]), text(row["reference"])),
            *(present(text(row["address"])), present(text(row["note"]))),
        )

    def _keys(self, ids):
        return joined(self._prefixes[0], number(ids)).to_pylist()

    def _envelopes(self, before, after, source, op, time_ms):
        clock = (present(number(time_ms * unit)) for unit in (1, 10**3, 10**6))
        return joined(self._prefixes[1], before, after, source, text(op), *clock)


def digest(rows):
    """Of the rows in any order. It takes the source's values, or a table's."""
    total = np.zeros(len(rows), np.uint64)
    for name in _COLUMNS:
        values = rows[name].combine_chunks()
        if pa.types.is_decimal(values.type):
            values = pc.multiply(values, 100).cast("int64")
        elif pa.types.is_date(values.type):
            values = values.cast("int32")
        if pa.types.is_string(values.type) or pa.types.is_string_view(values.type):
            numbers = np.fromiter(
                map(hash, values.cast("string").fill_null("-").to_pylist()), np.int64
            )
        else:
            numbers = values.cast("int64").to_numpy()
        total = _noise(total, numbers).astype(np.uint64)
    return np.array([len(rows), total.sum()], np.uint64)


def _source(snapshot, previous, lsns, time_ms):
    sequence = joined(b"[", previous, b',"', _digits(lsns), b'"]')
    return joined(
        *(text("3.3.1.Final"), text("postgresql"), text("erp"), number(time_ms)),
        *(number(0), text(snapshot), text("erp"), present(binary(sequence))),
        *(present(number(time_ms * unit)) for unit in (10**3, 10**6)),
        *(
            text("public"),
            text("orders"),
            present(number(lsns // 200)),
            present(number(lsns)),
            NULL,
        ),
    )


def _filled(ids):
    """PostgreSQL's delete without full row logging: a key, fillers and nulls."""
    zero = number(0)
    return joined(number(ids), zero, zero, binary(b"\0"), *[zero] * 5, NULL, NULL)


def _digits(numbers):
    return pa.array(numbers).cast("string").cast("binary")


def _noise(first, second):
    mixed = np.asarray(first).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed += np.asarray(second).astype(np.uint64)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(factor)
    return (mixed >> np.uint64(4)).astype(np.int64)
