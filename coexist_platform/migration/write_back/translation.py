"""Runs a source's `columns`, `codes` and `references` in reverse."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.column_types import STRING, ColumnType
from coexist_platform.core.errors import BadRecord
from coexist_platform.core.keys import key_text
from coexist_platform.core.names import safe_name
from coexist_platform.core.values import TICKS, to_text
from coexist_platform.ingest.multisource.references import References
from coexist_platform.migration.write_back.change import WriteBackChange, is_same
from coexist_platform.migration.write_back.owed import Owed, Row
from coexist_platform.migration.write_back.parents import (
    from_text,
    is_made_up,
    keys_there,
    parents_of,
    unsent,
)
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
        self._source, self._table = spec.source, spec.name
        self._columns = {column.name: column for column in checkpoint.columns}
        self._key = [column.name for column in checkpoint.key_columns]
        self._lacking_key = [name for name in self._key if name not in names]
        self._own_key = [name for name in spec.source.own_key if name in names]
        self._codes: dict[str, dict[object, list[str]]] = {}
        for name, codes in spec.source.codes.items():
            self._codes[name] = defaultdict(list)
            for theirs, ours in codes.items():
                self._codes[name][None if ours is None else _code_text(ours)].append(theirs)
        self._readers = {n: python_reader(self._columns[n].type) for n in names}
        rows = [row for one in batch for row in (one.before, one.after) if row]
        parents = {name: table for name, table in parents_of(spec).items() if name in names}
        self._parents = {
            name: keys_there(ctx, spec, table, {row[name] for row in rows} - {None})
            for name, table in parents.items()
        }
        # Nothing but the order of delivery puts a parent first, where the key is the register's.
        self._unsent = {
            name: unsent(ctx, spec, table, _written(batch, name))
            for name, table in parents.items()
            if name not in spec.source.references
        }
        self._is_translated = {*self._codes, *self._parents}
        keys = {one.key for one in batch if spec.source.own_key or self._is_born(one.row)}
        self.assigned = ctx.ledger.write_backs.assigned(spec, keys)
        self._links = {
            one.key: link
            for one in (batch if self._own_key else ())
            for row in (one.before, one.after)
            if row and None not in (link := tuple(row[name] for name in self._own_key))
        }

    def identity(self, owed: Owed) -> object:
        """Equal for two entries that are of one row in the target, whatever their keys here."""
        if self._source.own_key:
            return self._links.get(owed.key, owed.key)
        known = self.assigned.get(owed.key)
        return key_text(known.text) if known and known.is_committed else owed.key

    def needs_number(self, owed: Owed) -> bool:
        """Whether it inserts a row that the target is to give a key."""
        own_key = self._source.own_key
        is_new = (
            any(owed.row.get(n) is None for n in own_key) if own_key else self._is_born(owed.row)
        )
        return owed.before is None and is_new

    def change(self, owed: Owed, id_: str) -> WriteBackChange | None:
        """None if the target would not notice it. Raises BadRecord if it cannot be translated."""
        before, after, names = owed.before, owed.after, self._names
        fixed = self._source.own_key or self._key
        wanted = [name for name in names if name in owed.columns and name not in fixed]
        for name, keys in self._unsent.items():
            if after and name in wanted and after[name] in keys:
                raise NoParentYet(f"The value of `{name}` {self._lacking(name)}.")
        for name in self._parents.keys() & wanted:
            referred = {row[name] for row in (before, after) if row} & self._parents[name].keys()
            if any(self._parents[name][key] is None for key in referred):
                raise NoParentYet(f"The row that `{name}` refers to is waiting for its echo.")
        if before is None and after is not None:
            values = {names[name]: self._theirs(name, after[name]) for name in wanted}
            key, is_new = self._key_there(after), self.needs_number(owed)
            if self._own_key and not is_new:  # It goes back under the key that it had there.
                key = self._locating(owed)
                values |= {names[name]: self._theirs(name, after[name]) for name in self._key}
            return WriteBackChange(id_, self._table, "insert", key, values, {}, is_new)
        assert before is not None
        change = WriteBackChange(
            id_, self._table, "update" if after else "delete", self._locating(owed), {}, {}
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
        source, type_ = self._source, self._columns[name].type
        if value is None:
            return None
        if name in source.codes:
            if (text := _code_text(value)) not in source.codes[name]:
                raise BadRecord("is not among its `codes`")
            value = source.codes[name][text]
        elif name in source.references:
            table, text = source.references[name], str(value)
            _, keys = References.of(self._ctx, self._spec).resolve(table, [text])
            if (value := keys.get(text)) is None:
                raise BadRecord(f"matches no row of {table}")
        return None if value is None else driver_reader(type_)(value)

    def _is_born(self, row: Row) -> bool:
        return len(self._key) == 1 and is_made_up(row[self._key[0]], self._spec)

    def _key_there(self, row: Row) -> dict[str, Any]:
        if self._lacking_key:
            raise BadRecord(
                f"The target has no column for `{self._lacking_key[0]}`, to find the row by."
            )
        return {self._names[name]: self._theirs(name, row[name], is_key=True) for name in self._key}

    def _locating(self, owed: Owed) -> dict[str, Any]:
        if (link := self._links.get(owed.key)) and not self._may_be_outdated(owed, link):
            return {
                self._names[n]: self._theirs(n, v) for n, v in zip(self._own_key, link, strict=True)
            }
        row = owed.before or {}
        known = self.assigned and self.assigned.get(key_text(str(row[self._key[0]])))
        if known and known.is_committed and not self._source.own_key:
            row = {self._key[0]: from_text(known.text, self._columns[self._key[0]].type)}
        return self._key_there(row)

    def _may_be_outdated(self, owed: Owed, link: tuple[Any, ...]) -> bool:
        """A late echo can link a row to the one that had its key before, which is deleted there."""
        has_key_there = owed.before and not (self._lacking_key or self._is_born(owed.before))
        known = self.assigned.get(owed.key)
        return bool(has_key_there and known and known.text != str(link[0]))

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
                raise NoParentYet(self._lacking(name))
            return self._parents[name].get(value)
        if value is None:
            return None
        if len(codes := self._codes[name].get(_code_text(value), [])) != 1:
            raise BadRecord(f"has {'several codes' if codes else 'no code'} in the target")
        return codes[0]

    def _lacking(self, name: str) -> str:
        return f"refers to a row of {parents_of(self._spec)[name]} that the target lacks"

    def _possible(self, name: str, value: Any) -> list[Any]:
        """What the target may hold where the register has this."""
        if name in self._codes:
            codes = self._codes[name].get(None if value is None else _code_text(value), [])
            return [None] * (value is None) + codes
        try:
            return [self._theirs(name, value)]
        except BadRecord:
            return []


def _written(batch: Sequence[Owed], name: str) -> set[Any]:
    return {one.after[name] for one in batch if one.after and name in one.columns} - {None}


def _code_text(value: Any) -> str:
    return to_text(value, STRING).rstrip(" ") if isinstance(value, bool | str) else str(value)
