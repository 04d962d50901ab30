"""Records that could not be applied, kept whole until a person replays or discards them."""

import base64
import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from coexist_platform.core.records import Record
from coexist_platform.ledger.database import Database
from coexist_platform.ledger.schema import dead_letters, replays
from coexist_platform.project.table_spec import TableSpec

ClosedAs = Literal["replayed", "superseded", "discarded", "erased"]

_column = dead_letters.c
_UNDONE = (
    "It was replayed, and the table has since been restored from before that. Its bytes are no "
    "longer kept, so only `coexist resnapshot` brings the change back."
)


@dataclass(frozen=True)
class DeadLetter:
    table: str
    record: Record
    cause: str
    row_key: str | None
    sequence: int
    """The table's sequence when it was dead-lettered. Later changes have higher numbers."""
    schemas: str | None = None
    """The schemas.json to read it with, if it came from a file."""
    source: str = ""
    id: int = 0
    state: str = "open"
    created_at: float = 0


class DeadLetters:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, letters: Sequence[DeadLetter]) -> None:
        """A record that is already here keeps its number, so a retried commit adds nothing."""
        if not letters:
            return
        changed = 0
        with self._database.transaction() as connection:
            for letter in letters:
                address = _address(letter)
                # As bytes, since PostgreSQL's text cannot hold a zero.
                row_key = None if letter.row_key is None else letter.row_key.encode()
                latest = {"cause": letter.cause, "row_key": row_key}
                known = dead_letters.update().filter_by(**address)
                # A restore can undo a replay, and the record is then read again.
                known = known.where(_column.state.in_(["open", "replayed", "superseded"]))
                changed += connection.execute(known.values(latest | _body(letter))).rowcount
                if not connection.execute(sa.select(_column.id).filter_by(**address)).first():
                    connection.execute(
                        dead_letters.insert().values(address | latest | _body(letter))
                    )
        self._wipe_if(changed)

    def open_in(self, table: str, *, values: bool = True) -> list[DeadLetter]:
        """Oldest first. Leave out the values where only the keys matter."""
        return self._select(_column.table_name == table, _column.state == "open", values=values)

    def open_from(self, spec: TableSpec, *, values: bool = True) -> list[DeadLetter]:
        """The open dead letters from the spec's selected source."""
        letters = self.open_in(spec.name, values=values)
        return [
            d
            for d in letters
            if spec.source_name == (d.source if d.source in spec.sources else spec.first_source)
        ]

    def get(self, letter_id: int) -> DeadLetter | None:
        is_possible = 0 < letter_id < 2**31
        found = self._select(_column.id == letter_id, values=True) if is_possible else []
        return found[0] if found else None

    def open_counts(self) -> dict[str, int]:
        query = sa.select(_column.table_name, sa.func.count()).where(_column.state == "open")
        with self._database.transaction() as connection:
            return {row[0]: row[1] for row in connection.execute(query.group_by("table_name"))}

    def close(self, ids: Iterable[int], outcome: ClosedAs) -> None:
        """Closes dead letters, keeping their metadata and wiping their payloads."""
        emptied = {"raw_key": None, "raw_value": None, "row_key": None, "headers": "[]"}
        changed = 0
        with self._database.transaction() as connection:
            for letter_id in ids:
                letter = dead_letters.update().filter_by(id=letter_id, state="open")
                changed += connection.execute(letter.values(state=outcome, **emptied)).rowcount
        self._wipe_if(changed)

    def replace_values(self, records: Mapping[int, Record]) -> None:
        with self._database.transaction() as connection:
            for letter_id, record in records.items():
                letter = dead_letters.update().filter_by(id=letter_id, state="open")
                connection.execute(letter.values(raw_value=record.value, headers=_headers(record)))
        self._wipe_if(len(records))

    def note_replay(self, ids: Iterable[int], sequence: int) -> None:
        """Records the sequence number at which these dead letters were replayed."""
        with self._database.transaction() as connection:
            for letter_id in ids:
                connection.execute(replays.delete().filter_by(letter=letter_id))
                connection.execute(replays.insert().values(letter=letter_id, sequence=sequence))

    def reopen_undone(self, table: str, sequence: Callable[[], int]) -> None:
        """Reopens dead letters whose replay was undone by restoring the table."""
        its = sa.select(replays).join(dead_letters, _column.id == replays.c.letter)
        with self._database.transaction() as connection:
            replayed = connection.execute(its.where(_column.table_name == table)).all()
        # Read after the query, so that a concurrent replay is not mistaken for an undone one.
        now = sequence() if replayed else 0
        if undone := [row.letter for row in replayed if row.sequence > now]:
            reopened = dead_letters.update().where(_column.id.in_(undone), _column.sequence <= now)
            with self._database.transaction() as connection:
                connection.execute(reopened.values(state="open", cause=_UNDONE, raw_value=b""))
                connection.execute(replays.delete().where(replays.c.letter.in_(undone)))

    def _wipe_if(self, changed: int) -> None:
        """An updated row leaves old bytes in its page, which would fail erasure verification."""
        if changed:
            self._database.wipe()

    def _select(self, *conditions: sa.ColumnElement[bool], values: bool) -> list[DeadLetter]:
        columns = [column for column in _column if values or column.name != "raw_value"]
        with self._database.transaction() as connection:
            rows = connection.execute(sa.select(*columns).where(*conditions).order_by(_column.id))
            return [_letter(row) for row in rows.mappings()]


def _address(letter: DeadLetter) -> dict[str, Any]:
    record = letter.record
    return {
        "table_name": letter.table,
        "topic": record.topic,
        "topic_id": record.topic_id,
        "kafka_partition": record.partition,
        "kafka_offset": record.offset,
    }


def _headers(record: Record) -> str:
    return json.dumps(
        [(k, v if v is None else base64.b64encode(v).decode()) for k, v in record.headers]
    )


def _body(letter: DeadLetter) -> dict[str, Any]:
    record = letter.record
    return {
        "timestamp_ms": record.timestamp_ms,
        "raw_key": record.key,
        "raw_value": record.value,
        "headers": _headers(record),
        "schemas": letter.schemas,
        "source": letter.source,
        "sequence": letter.sequence,
        "state": "open",
        "created_at": letter.created_at or time.time(),
    }


def _letter(row: sa.RowMapping) -> DeadLetter:
    record = Record(
        row["topic"],
        row["kafka_partition"],
        row["kafka_offset"],
        row["raw_key"],
        row.get("raw_value"),
        [(k, None if v is None else base64.b64decode(v)) for k, v in json.loads(row["headers"])],
        row["timestamp_ms"],
        row["topic_id"],
    )
    facts = ("cause", "sequence", "schemas", "source", "id", "state", "created_at")
    key = None if row["row_key"] is None else row["row_key"].decode()
    return DeadLetter(row["table_name"], record, row_key=key, **{name: row[name] for name in facts})
