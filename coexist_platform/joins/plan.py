"""A joined source bound to its inputs' columns, and how a root row becomes a joined row."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import sql_type, stored_schema
from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.errors import UsageError, suggest
from coexist_platform.core.keys import whole_keys
from coexist_platform.core.masks import Mask, Numbers, codes, ranks, to_mask
from coexist_platform.core.names import KEY
from coexist_platform.joins.computed import Expression
from coexist_platform.project.project import Project
from coexist_platform.project.table_source import InputColumn, Order, Where
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.read.filters import Predicate, condition
from coexist_platform.table.join_extent import has_rows_yet
from coexist_platform.table.stored import StoredTable

_NUMBERS = {"int", "long", "decimal", "decimal_text"}


@dataclass(frozen=True)
class Step:
    """The root, or a join. One whose table has had no row yet has no columns."""

    table: str
    columns: Sequence[Column] = ()
    """Those that the joined row depends on."""
    where: Sequence[Sequence[Predicate]] = ()
    """A row meets one of each."""
    match: Sequence[tuple[Column, int, Column]] = ()
    """Its column, and the earlier step and column that this has to equal."""
    order: Sequence[tuple[Column, Order]] = ()

    def filtered(self, rows: pa.Table) -> pa.Table:
        for choices in self.where:
            met: Mask = np.any([to_mask(one.is_met(rows)) for one in choices], axis=0)
            rows = rows.filter(met)
        return rows

    def offered(self, rows: pa.Table) -> pa.ChunkedArray:
        """What each of its own rows has in `match`, as text."""
        return whole_keys(rows, [own for own, _, _ in self.match])

    def wanted(self, earlier: Sequence[pa.Table]) -> pa.ChunkedArray:
        """What it has to have, for each row that the earlier steps have picked."""
        parts = (whole_keys(earlier[step], [column]) for _, step, column in self.match)
        return pc.binary_join_element_wise(*parts, "|")

    def picked(self, candidates: pa.Table, wanted: pa.ChunkedArray) -> pa.Table:
        """For each wanted text, the first of the rows that have it, or else nulls."""
        rows = self.filtered(candidates)
        offered = self.offered(rows).combine_chunks()
        order = np.arange(len(rows))
        if codes(offered).max(initial=-1) + 1 < len(rows):
            order = np.lexsort([_ranks(rows, *one) for one in reversed(self.order)])
        found = pc.index_in(wanted, offered.take(order), skip_nulls=True)
        return rows.take(pa.array(order).take(found))


def _ranks(rows: pa.Table, column: Column, order: Order) -> Numbers:
    values = rows[column.name].combine_chunks()
    if column.type.kind == "decimal_text":
        texts = sorted(values.unique().drop_null().to_pylist(), key=_as_number)
        values = pc.index_in(values, pa.array(texts, pa.string()))
    numbers = ranks(values) * (-1 if order.is_descending else 1)
    return np.where(
        to_mask(values.is_null()), (len(rows) + 1) * (1 - 2 * order.nulls_first), numbers
    )


def _as_number(text: str) -> tuple[bool, Decimal]:
    return (True, Decimal(0)) if (number := Decimal(text)).is_nan() else (False, number)


class JoinPlan:
    """Raises UsageError if the table's file does not fit its inputs."""

    def __init__(self, spec: TableSpec, inputs: Mapping[str, Checkpoint]) -> None:
        self._file, self._source = spec.file, (source := spec.source)
        self._inputs = [inputs[name] for name in source.steps]
        self._is_known = list(map(has_rows_yet, self._inputs))
        for step in range(1, len(source.steps)):
            self._is_known[step] &= all(
                self._is_known[c.step] for c in source.matched(step).values()
            )
        self.key = self._inputs[0].key_columns
        given = {c.name: InputColumn(0, c.name) for c in self._inputs[0].columns}
        self._require_apart(given)
        given |= source.joined_columns()
        self._given = {
            n: (c.step, self._column(c)) for n, c in given.items() if self._is_known[c.step]
        }
        self._unknown = given.keys() - self._given.keys()
        row = {name: column.but(name=name) for name, (_, column) in self._given.items()}
        self._computed: list[tuple[Column, Expression, list[Column | str]]] = []
        for name, sql in source.computed.items():
            self._add_computed(row, name, Expression(spec.file, name, sql))
        self.columns = list(row.values())
        """Of the joined row, before the source's `columns` and `exclude` apply."""
        self.steps = list(map(self._step, range(len(source.steps))))

    def columns_of(self, table: str) -> list[Column]:
        """Those that any step needs of that input."""
        return list(
            dict.fromkeys(c for step in self.steps if step.table == table for c in step.columns)
        )

    def rows(self, picks: Sequence[pa.Table]) -> pa.Table:
        """The joined rows, with the root's record key. `picks` has each step's row for them."""
        keys = picks[0][KEY]
        row = {name: picks[step][column.name] for name, (step, column) in self._given.items()}
        for column, expression, read in self._computed:
            arrays = [
                pa.nulls(len(keys)) if isinstance(c, str) else row[c.name].cast(sql_type(c.type))
                for c in read
            ]
            rows = pa.table([keys, *arrays], _sql_schema(read).names)
            row[column.name] = expression.values(rows, column.type)
        return pa.table({**row, KEY: keys})

    def lineage(self) -> dict[str, set[tuple[str, str]]]:
        """For each column of the joined row, the inputs and columns that its value is made of."""
        found = {n: {(self._source.steps[step], c.name)} for n, (step, c) in self._given.items()}
        for column, _, read in self._computed:
            parts = (found[one.name] for one in read if isinstance(one, Column))
            found[column.name] = reduce(set.union, parts, set())
        return found

    def _add_computed(self, row: dict[str, Column], name: str, expression: Expression) -> None:
        read = [
            row.get(n, n)
            for n in expression.columns_among({*row, *self._unknown}, self._source.words_in(name))
        ]
        if (type_ := expression.type_over(_sql_schema(read))) is None:
            self._unknown.add(name)
            row.pop(name, None)
        else:
            row[name] = Column(name=name, type=type_, source_name=name)
            self._computed.append((row[name], expression, read))

    def _require_apart(self, root: Iterable[str]) -> None:
        """A joined or computed column replaces the root's column of that name."""
        source, lowered = self._source, {name.lower(): name for name in root}
        for name in (*source.joined_columns(), *source.computed):
            own = lowered.get(name.lower())
            is_key = any(column.name == own for column in self.key)
            if own and (is_key or own != name or source.stored_as(own) != own):
                cause = f"`{name}` would replace a column of {source.root} that is needed as it is."
                remedy = "Give it another name, or take that column out of `columns` and `exclude`."
                raise UsageError(self._file, cause, "Give it another name." if is_key else remedy)

    def _step(self, number: int) -> Step:
        source, table = self._source, self._source.steps[number]
        if not self._is_known[number]:
            return Step(table)
        join = source.join[number - 1] if number else None
        where = self._where(number, join.where if join else source.where)
        match = [
            self._pair(number, *pair) for pair in (source.matched(number) if join else {}).items()
        ]
        # The key settles a tie, so that the pick does not depend on the order of arrival.
        by_key = (Order(column.name, False, False) for column in self._inputs[number].key_columns)
        order = (
            [(self._simple(number, o.column), o) for o in (*join.order, *by_key)] if join else []
        )
        later = (
            column
            for step in range(number + 1, len(source.steps))
            for column in source.matched(step).values()
        )
        needed = [
            *(column for step, column in self._given.values() if step == number),
            *(self._column(column) for column in later if column.step == number),
            *(choices[0].column for choices in where),
            *(own for own, _, _ in match),
            *(column for column, _ in order),
        ]
        return Step(table, list(dict.fromkeys(needed)), where, match, order)

    def _where(self, step: int, where: Where) -> list[list[Predicate]]:
        return [
            [condition(self._file, self._simple(step, name), "=", value) for value in values]
            for name, values in where.items()
        ]

    def _pair(self, step: int, name: str, equal: InputColumn) -> tuple[Column, int, Column]:
        own, other = self._simple(step, name), self._simple(*equal)
        kinds = {own.type.kind, other.type.kind}
        if len(kinds) > 1 and not kinds <= {*_NUMBERS, "string"}:
            cause = f"`match` compares `{name}`, which is {own.type}, with a {other.type}."
            raise UsageError(self._file, cause, "Match columns of one type.")
        return own, equal.step, other

    def _simple(self, step: int, name: str) -> Column:
        if (column := self._column(InputColumn(step, name))).type.children:
            cause = f"`{name}` is {column.type}, which cannot be compared."
            raise UsageError(self._file, cause, "Name a column with single values.")
        return column

    def _column(self, named: InputColumn) -> Column:
        columns = {column.name: column for column in self._inputs[named.step].columns}
        if named.name not in columns:
            cause = f"{self._source.steps[named.step]} has no column `{named.name}`."
            raise UsageError(self._file, cause, suggest(named.name, columns))
        return columns[named.name]


def plan_now(project: Project, spec: TableSpec) -> JoinPlan | None:
    """Over the inputs as they are stored, approved or not. None while the root has had no row."""
    specs = project.written | dict(project.tables)
    inputs = {n: StoredTable(project, specs[n]).checkpoint() for n in spec.source.inputs}
    if has_rows_yet(inputs[spec.source.root]):
        return JoinPlan(spec, inputs)
    for name, sql in spec.source.computed.items():
        Expression(spec.file, name, sql)
    return None


def _sql_schema(read: Sequence[Column | str]) -> pa.Schema:
    """A column that is only named is of a table that has had no row, and is null."""
    fields = ((c, pa.null()) if isinstance(c, str) else (c.name, sql_type(c.type)) for c in read)
    return pa.schema([(KEY, pa.string()), *fields])


def no_rows(columns: Sequence[Column]) -> pa.Table:
    return stored_schema(columns).append(pa.field(KEY, pa.string())).empty_table()


def all_rows(pieces: Iterable[pa.Table], columns: Sequence[Column]) -> pa.Table:
    """As one table, with these columns and the record key."""
    empty = no_rows(columns)
    shaped = (piece.select(empty.column_names).cast(empty.schema) for piece in pieces)
    return pa.concat_tables([empty, *shaped])
