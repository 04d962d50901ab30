"""Runs a source's `columns`, `codes` and `references` in reverse."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

from coexist_platform.context import Context
from coexist_platform.core.arrow import plain_values
from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.column_types import STRING, ColumnType
from coexist_platform.core.errors import BadRecord
from coexist_platform.core.keys import key_text
from coexist_platform.core.names import KEY, safe_name
from coexist_platform.core.values import TICKS, converter, to_text
from coexist_platform.ingest.multisource.references import References
from coexist_platform.migration.write_back.change import WriteBackChange, is_same
from coexist_platform.migration.write_back.owed import Owed, Row
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.databases.values import driver_reader

_EPOCH = datetime.fromtimestamp(0, UTC)


class NoParentYet(BadRecord):
    pass


def target_names(
    spec: TableSpec, checkpoint: Checkpoint, has_column: Callable[[str], bool] | None = None
) -> dict[str, str]:
    """For each register column that the target has, its name there.

    Without `has_column`, it has the columns that it has sent, or else those that are mapped.
    """
    source, found = spec.source, {}
    sent = checkpoint.stream(spec.source_name).columns or (*source.columns, *spec.key)
    taken = {*source.exclude, *(name for names in source.columns.values() for name in names)}
    for column in checkpoint.columns:
        respelled = [column.source_name] * (safe_name(column.source_name) == column.name)
        usual = [name for name in (*respelled, column.name) if name not in taken]
        names = source.columns.get(column.name, ())[::-1] or usual
        if names := [n for n in names if (has_column(n) if has_column else column.name in sent)]:
            found[column.name] = names[0]
    return found


def parents_of(spec: TableSpec) -> dict[str, str]:
    """Each column that some source declares to refer to another table, with that table."""
    return {n: table for source in spec.sources.values() for n, table in source.references.items()}


def is_made_up(value: Any, spec: TableSpec) -> bool:
    """Whether it is the key that the register gives to a row which is born in a module."""
    modules = tuple(f"{name}:" for name, source in spec.sources.items() if source.own_key)
    is_negative = isinstance(value, int) and value < 0
    return bool(modules) and (is_negative or (isinstance(value, str) and value.startswith(modules)))


def from_text(text: str, type_: ColumnType) -> Any:
    convert = converter(STRING, type_)
    return convert(text) if convert else text


def python_reader(type_: ColumnType) -> Callable[[Any], Any] | None:
    """From a plain value that is not null. None if it is right as it is."""
    if type_.kind == "decimal_text":
        return Decimal
    if type_.kind == "array" and (read := python_reader(type_.element)):
        return lambda items: [None if item is None else read(item) for item in items]
    if type_.kind not in TICKS:
        return dict if type_.kind == "map" else None

    def temporal(ticks: int) -> date | time | timedelta:
        micros, rest = divmod(ticks * TICKS[type_.kind][1], 1000)
        try:
            span = timedelta(microseconds=micros)
            moment = _EPOCH + span
        except OverflowError:
            raise BadRecord("lies outside the years 1 to 9999") from None
        if rest:
            raise BadRecord("is more precise than a microsecond")
        if type_.kind.startswith("timestamp"):
            return moment if type_.kind == "timestamp" else moment.replace(tzinfo=None)
        is_clock = type_.kind.startswith("time") and not span.days
        return moment.date() if type_.kind == "date" else moment.time() if is_clock else span

    return temporal


class Translation:
    """For one batch, since it looks up the keys that the batch refers to."""

    def __init__(
        self,
        ctx: Context,
        spec: TableSpec,
        checkpoint: Checkpoint,
        names: Mapping[str, str],
        batch: Sequence[Owed],
    ) -> None:
        self._ctx, self._spec, self._names = ctx, spec, names
        self._columns = {column.name: column for column in checkpoint.columns}
        self._key = [column.name for column in checkpoint.key_columns]
        self._own_key = [name for name in spec.source.own_key if name in names]
        self._codes: dict[str, dict[object, list[str]]] = {}
        for name, codes in spec.source.codes.items():
            self._codes[name] = defaultdict(list)
            for theirs, ours in codes.items():
                self._codes[name][None if ours is None else _code_text(ours)].append(theirs)
        self._readers = {n: python_reader(self._columns[n].type) for n in names}
        rows = [row for one in batch for row in (one.before, one.after) if row]
        self._parents = {
            name: self._keys_there(table, {row[name] for row in rows} - {None})
            for name, table in parents_of(spec).items()
            if name in names
        }
        self._is_translated = {*self._codes, *self._parents}
        keys = {one.key for one in batch if self._may_be_assigned(one)}
        self.assigned = ctx.ledger.write_backs.assigned(spec, keys)
        self._links = {
            one.key: link
            for one in (batch if self._own_key else ())
            for row in (one.before, one.after)
            if row and None not in (link := tuple(row[name] for name in self._own_key))
        }

    def identity(self, owed: Owed) -> object:
        """Equal for two entries that are of one row in the target, whatever their keys here."""
        if self._own_key:
            return self._links.get(owed.key, owed.key)
        known = self.assigned.get(owed.key)
        return key_text(known.text) if known and known.is_committed else owed.key

    def needs_number(self, owed: Owed) -> bool:
        """Whether it inserts a row that the target is to give a key."""
        return owed.before is None and (bool(self._spec.source.own_key) or self._is_born(owed.row))

    def change(self, owed: Owed, id_: str) -> WriteBackChange | None:
        """None if the target would not notice it. Raises BadRecord if it cannot be translated."""
        before, after, names = owed.before, owed.after, self._names
        fixed = self._spec.source.own_key or self._key
        wanted = [name for name in names if name in owed.columns and name not in fixed]
        if before is None and after is not None:
            values = {names[name]: self._theirs(name, after[name]) for name in wanted}
            key = self._key_there(after)
            return WriteBackChange(
                id_, self._spec.name, "insert", key, values, {}, self.needs_number(owed)
            )
        assert before is not None
        change = WriteBackChange(
            id_, self._spec.name, "update" if after else "delete", self._locating(owed), {}, {}
        )
        for name in wanted:
            if after and is_same(before[name], after[name]):
                continue
            seen = [
                one
                for old in (before[name], *owed.also_seen.get(name, ()))
                for one in self._possible(name, old)
            ]
            if after:
                if is_same([value := self._theirs(name, after[name])], seen):
                    continue
                change.values[names[name]] = value
            if seen:
                change.seen[names[name]], *others = seen
                change.also_seen |= {names[name]: others} if others else {}
        return change if change.values or not after else None

    def ours(self, theirs: Mapping[str, Any]) -> Row:
        """A target's values as the register has them. Raises BadRecord where it cannot."""
        names = {there: name for name, there in self._names.items()}
        return {names[n]: self._ours(names[n], value) for n, value in theirs.items() if n in names}

    def _ours(self, name: str, value: Any) -> Any:
        source, type_ = self._spec.source, self._columns[name].type
        if value is None:
            return None
        if name in source.codes:
            if (text := _code_text(value)) not in source.codes[name]:
                raise BadRecord("is not among its `codes`")
            value = source.codes[name][text]
        elif name in source.references:
            references = References.of(self._ctx, self._spec)
            if (
                value := references.resolve(source.references[name], [str(value)])[1].get(
                    str(value)
                )
            ) is None:
                raise BadRecord(f"matches no row of {source.references[name]}")
        return None if value is None else driver_reader(type_)(value)

    def _is_born(self, row: Row) -> bool:
        return len(self._key) == 1 and is_made_up(row[self._key[0]], self._spec)

    def _may_be_assigned(self, owed: Owed) -> bool:
        if self._spec.source.own_key:
            return any(owed.row.get(name) is None for name in self._spec.source.own_key)
        return self._is_born(owed.row)

    def _key_there(self, row: Row) -> dict[str, Any]:
        if lacking := [name for name in self._key if name not in self._names]:
            raise BadRecord(f"The target has no column for `{lacking[0]}`, to find the row by.")
        return {self._names[name]: self._theirs(name, row[name], is_key=True) for name in self._key}

    def _locating(self, owed: Owed) -> dict[str, Any]:
        if link := self._links.get(owed.key):
            return {
                self._names[n]: self._theirs(n, v) for n, v in zip(self._own_key, link, strict=True)
            }
        row, known = owed.before or {}, self.assigned.get(owed.key)
        if known and known.is_committed and not self._spec.source.own_key:
            row = {self._key[0]: from_text(known.text, self._columns[self._key[0]].type)}
        return self._key_there(row)

    def _theirs(self, name: str, value: Any, *, is_key: bool = False) -> Any:
        try:
            if name in self._is_translated:
                return self._translated(name, value)
            if value is None or (
                name in self._key and not is_key and is_made_up(value, self._spec)
            ):
                return None  # The module has no number for a row that was born there.
            return read(value) if (read := self._readers[name]) else value
        except BadRecord as error:
            raise type(error)(f"The value of `{name}` {error}.") from None

    def _translated(self, name: str, value: Any) -> Any:
        if name in self._parents:
            if value is not None and value not in self._parents[name]:
                raise NoParentYet(
                    f"refers to a row of {parents_of(self._spec)[name]} that the target lacks"
                )
            return self._parents[name].get(value)
        if value is None:
            return None
        if len(codes := self._codes[name].get(_code_text(value), [])) != 1:
            raise BadRecord(f"has {'several codes' if codes else 'no code'} in the target")
        return codes[0]

    def _possible(self, name: str, value: Any) -> list[Any]:
        """What the target may hold where the register has this."""
        if name in self._codes:
            return [None] * (value is None) + self._codes[name].get(
                None if value is None else _code_text(value), []
            )
        try:
            return [self._theirs(name, value)]
        except BadRecord:
            return []

    def _keys_there(self, table: str, keys: Collection[Any]) -> dict[Any, Any]:
        """The target's key for each of those rows of a parent, as far as it has them."""
        ctx, parent = self._ctx, self._ctx.project.table(table)
        if self._spec.source_name not in parent.sources:
            return {key: key for key in keys}
        parent = parent.through(self._spec.source_name)
        checkpoint = (store := ctx.store(parent)).checkpoint()
        if not checkpoint.key_columns:
            return {}
        [key_column], texts = checkpoint.key_columns, {key_text(str(key)): key for key in keys}
        if table not in self._spec.source.references.values():
            born = {
                t: k for t, k in texts.items() if parent.source.write_back and is_made_up(k, parent)
            }
            numbers = self._assigned(parent, born, key_column)
            return {key: key for text, key in texts.items() if text not in born} | numbers
        own = checkpoint.column(parent.source.own_key[0])
        found = self._assigned(parent, texts, own)
        # A row that has been numbered since is stored under its number.
        stored_as = {key: text for text, key in texts.items()}
        numbers = References.of(ctx, parent).renumbered(texts)
        stored_as |= {texts[text]: key_text(number) for text, number in numbers.items()}
        wanted, links = pa.array(set(stored_as.values()), pa.string()), dict[str, Any]()
        for rows in store.find(wanted, checkpoint) if own else ():
            assert own is not None
            links.update(
                zip(rows[KEY].to_pylist(), plain_values(rows[own.name], own.type), strict=True)
            )
        return found | {
            k: links[text] for k, text in stored_as.items() if links.get(text) is not None
        }

    def _assigned(
        self, parent: TableSpec, keys: Mapping[str, Any], column: Column | None
    ) -> dict[Any, Any]:
        assigned = self._ctx.ledger.write_backs.assigned(parent, keys)
        type_ = column.type if column else STRING
        return {
            keys[t]: from_text(one.text, type_) for t, one in assigned.items() if one.is_committed
        }


def _code_text(value: Any) -> str:
    return to_text(value, STRING).rstrip(" ") if isinstance(value, bool | str) else str(value)
