"""Translates a module's own keys to the register's, by the column in which a row keeps them."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.arrow import plain_values
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.column_types import ColumnType
from coexist_platform.core.keys import key_text, record_keys
from coexist_platform.core.names import KEY
from coexist_platform.core.records import Record, TopicExtent
from coexist_platform.ingest.batch import IN_FLIGHT_MS, Change, Waiting
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.privacy.rules import key_scope
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.connections import TopicState
from coexist_platform.sources.debezium.changes import ChangeBatch
from coexist_platform.sources.translations import UNMATCHED
from coexist_platform.table.journal.files import RECENT, is_erased_delete
from coexist_platform.table.stored import StoredTable


class _Look(NamedTuple):
    at_ms: float
    topics: dict[str, TopicState]


@dataclass(frozen=True)
class References:
    project: Project
    spec: TableSpec
    ledger: Ledger
    look: Callable[[Sequence[TableSpec]], dict[str, TopicState]]
    with_inputs: Callable[[Sequence[TableSpec]], list[list[TableSpec]]]
    store_of: Callable[[TableSpec], StoredTable]
    _awaited: dict[object, _Look] = field(default_factory=dict)
    _resolved_by: dict[str, Checkpoint] = field(default_factory=dict)
    """How far each other table had come when this batch's keys were looked for in it."""

    @classmethod
    def of(cls, ctx: Context, spec: TableSpec) -> Self:
        return cls(ctx.project, spec, ctx.ledger, ctx.look, ctx.with_inputs, ctx.store)

    def renumbered(self, keys: Collection[str]) -> dict[str, str]:
        """Where these rows, born in a module that has yet to hear their numbers, have moved to."""
        numbers = {
            key: one.text
            for target in self.spec.streams
            if not target.source.own_key
            for key, one in self.ledger.write_backs.assigned(target, keys).items()
        }
        if not numbers:
            return {}
        store, both = self.store_of(self.spec), [*numbers, *map(key_text, numbers.values())]
        found = store.find(pa.array(both, pa.string()), store.checkpoint().but(columns=()))
        stored = {key for rows in found for key in rows[KEY].to_pylist()}
        return {k: n for k, n in numbers.items() if k not in stored and key_text(n) in stored}

    def resolve(self, table: str, texts: Collection[str]) -> tuple[ColumnType, dict[str, Any]]:
        """An erased person's keys come as None."""
        parent = self.project.table(table).through(self.spec.source_name)
        checkpoint = (store := self.store_of(parent)).checkpoint()
        self._resolved_by.setdefault(table, checkpoint)
        own = checkpoint.column(parent.source.own_key[0])
        type_ = checkpoint.key_columns[0].type if checkpoint.key_columns else ColumnType("int")
        if own is None:
            return type_, {}
        missing, found = {key_text(text): text for text in texts}, dict[str | None, Any]()
        for rows in _rows(store, checkpoint.but(columns=(own, *checkpoint.key_columns))):
            names = record_keys(rows, [own])
            is_wanted = pc.is_in(names, pa.array(list(missing), pa.string()))
            keys = plain_values(rows[checkpoint.key_columns[0].name].filter(is_wanted), type_)
            for name, key in zip(names.filter(is_wanted).to_pylist(), keys, strict=True):
                found.setdefault(missing.pop(name, None), key)
            if not missing:
                break
        if missing and parent.personal_data:
            names = pa.array(list(missing), pa.string())
            erased = self.ledger.suppressions.whole().find(key_scope(table, [own.name]), names)
            found |= {missing[names[position].as_py()]: None for position in erased}
        return type_, {text: key for text, key in found.items() if text is not None}

    def wait_for_unmatched(self, changes: Iterable[Change]) -> None:
        """Waits while a referenced row may still arrive. Then the change is dead-lettered."""
        parents = dict(self._resolved_by)
        self._resolved_by.clear()
        look = None
        for change in (c for c in changes if UNMATCHED in (c.fault or "")) if parents else ():
            if look is None and not _is_in_flight(change, time.time() * 1000):
                # A module's row is not in the table until its owner's is, so every source counts.
                streams = self._flowing_into(parents)
                look = self._look(streams, change.record)
                look = None if _are_behind(streams, parents, look) else look
            if look is None or _is_in_flight(change, look.at_ms):
                raise Waiting(change.index, "the rows that its changes refer to")

    def wait_for_first_source(self, changes: ChangeBatch, checkpoint: Checkpoint) -> None:
        """The first source defines the table's columns, so its waiting rows go in first."""
        first = self.spec.through(self.spec.first_source)
        is_unheard = self.spec.chosen_source and not checkpoint.stream(first.source_name).columns
        if len(changes) and is_unheard:
            streams = [one for level in self.with_inputs([first]) for one in level]
            reached = {one.name: self.store_of(one).checkpoint() for one in streams}
            look = self._look(streams, changes.record(0))
            # A join has nothing to look at until its root has rows.
            is_due = reached.get(first.source.root, checkpoint.but(sequence=0)).sequence
            is_due = is_due and not checkpoint.stream(first.source_name).topic_id
            if is_due or _are_behind(streams, reached, look):
                raise Waiting(0, f"the first rows from {first.source_name}")

    def _flowing_into(self, tables: Iterable[str]) -> list[TableSpec]:
        retired = self.ledger.decisions.retired()
        streams = (one for name in tables for one in self.project.table(name).streams)
        return [one for one in streams if one.source_name not in retired]

    def _look(self, streams: Sequence[TableSpec], waiting: Record) -> _Look:
        """Where their topics ended when this record first had to wait."""
        if (record := waiting.identity) not in self._awaited:
            self._awaited.clear()
            self._awaited[record] = _Look(time.time() * 1000, self.look(streams))
        return self._awaited[record]


def _is_in_flight(change: Change, now_ms: float) -> bool:
    return abs(now_ms - change.record.timestamp_ms) < IN_FLIGHT_MS


def _are_behind(
    streams: Sequence[TableSpec], checkpoints: Mapping[str, Checkpoint], look: _Look
) -> bool:
    return any(
        isinstance(extent := look.topics.get(one.stream_name), TopicExtent)
        and not checkpoints[one.name].stream(one.source_name).has_passed(extent)
        for one in streams
    )


def _rows(store: StoredTable, checkpoint: Checkpoint) -> Iterator[pa.Table]:
    """Stored rows, then recently deleted ones: an order's delete can overtake its lines'."""
    yield from store.scan(checkpoint)
    deletes = (pc.field("op") == "delete") & ~is_erased_delete()
    for entries in store.journal.changes(checkpoint, deletes, max(0, checkpoint.sequence - RECENT)):
        yield pa.Table.from_struct_array(entries["before"])
