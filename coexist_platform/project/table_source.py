"""One entry under a table file's `sources`: a Kafka topic, or register tables to join."""

import re
from collections.abc import Collection
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictBool,
    StrictInt,
    field_validator,
    model_validator,
)

from coexist_platform.core.column_types import parse_type
from coexist_platform.core.frozen import Frozen
from coexist_platform.core.names import Names, is_safe, safe_name
from coexist_platform.project.settings import Property

Code = StrictBool | StrictInt | str | None

WIRE_TYPES = ("time_ms", "timestamp_ms", "decimal_bytes", "variable_decimal")
"""Forms a value takes in JSON without a schema, beside the column types themselves."""

_ORDER = re.compile(r"(?i)\s*(\w+)(?:\s+(asc|desc))?(?:\s+nulls\s+(first|last))?\s*")
_SQL_WORD = re.compile(r"""(?s)--[^\n]*|/\*.*?\*/|'[^']*'|(\w+)""")


def _column_name(name: str) -> str:
    if not is_safe(name):
        raise ValueError(f"Not every engine can read this name. Use `{safe_name(name)}`.")
    return name


def _topic_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
        raise ValueError("Use letters, digits, dots, hyphens and underscores, as Kafka does.")
    return name


def _wire_type(written: str) -> str:
    written = written.replace(" ", "")
    if written == "decimal_bytes" or written not in WIRE_TYPES:
        parse_type(written.replace("decimal_bytes(", "decimal("))
    return written


def _orders(written: tuple[str, ...]) -> tuple[str, ...]:
    if not all(map(_ORDER.fullmatch, written)):
        raise ValueError("Write each as in SQL, such as `id`, `day desc` or `rank nulls first`.")
    return written


ColumnName = Annotated[str, AfterValidator(_column_name)]
Where = dict[
    str,
    Annotated[
        tuple[Property | None, ...],
        Field(min_length=1),
        BeforeValidator(
            lambda written: written if isinstance(written, list) else [written],
            json_schema_input_type=Property | None | list[Property | None],
        ),
    ],
]
"""For each column, the values that a row may have there."""


class Order(NamedTuple):
    column: str
    is_descending: bool
    nulls_first: bool


class InputColumn(NamedTuple):
    step: int
    """0 for the root, and from 1 for the joins."""
    name: str


class Join(Frozen):
    """Picks at most one row of another table for each row of the root."""

    table: str
    match: Annotated[dict[str, str], Field(min_length=1)]
    """Maps its column to the root's, to one that an earlier join gives, or to `table.column`."""
    where: Where = Field(default_factory=dict)
    first_by: Annotated[Names, AfterValidator(_orders)] = ()
    columns: dict[ColumnName, str] = Field(default_factory=dict)
    """Maps a register column to its column."""

    @property
    def order(self) -> list[Order]:
        parts = (found.groups("") for found in map(_ORDER.fullmatch, self.first_by) if found)
        return [
            Order(n, way.lower() == "desc", nulls.lower() == "first") for n, way, nulls in parts
        ]


class ToTopic(Frozen):
    topic: Annotated[str, AfterValidator(_topic_name)]


class ToFunction(Frozen):
    python: str
    """As `module.function`, from the project's folder."""

    @field_validator("python")
    @classmethod
    def _dotted(cls, name: str) -> str:
        if "." not in name or not all(map(str.isidentifier, name.split("."))):
            raise ValueError("Write it as `module.function`, such as `resources.erp.deliver`.")
        return name


def _write_back_form(written: object) -> object:
    if written in ("sql", None) or isinstance(written, ToTopic | ToFunction):
        return written
    for name, form in (("topic", ToTopic), ("python", ToFunction)):
        if isinstance(written, dict) and list(written) == [name]:
            return form.model_validate(written)
    raise ValueError("Write `sql`, `{topic: NAME}` or `{python: module.function}`.")


class TableSource(Frozen):
    topic: Annotated[str, AfterValidator(_topic_name)] = ""
    root: str = Field("", alias="from")
    """A register table, in place of `topic`."""
    where: Where = Field(default_factory=dict)
    join: tuple[Join, ...] = ()
    computed: dict[ColumnName, str] = Field(default_factory=dict)
    """Maps a register column to an SQL expression over the joined row."""
    columns: dict[ColumnName, Names] = Field(default_factory=dict)
    """Maps a register column to its name in the source, or to every name it has had there."""
    table: str | None = None
    """As `schema.name` in the source's database, if that is not how the topic's name ends."""
    exclude: Names = ()
    declared: dict[str, Annotated[str, AfterValidator(_wire_type)]] = Field(
        default_factory=dict, alias="schema"
    )
    """Maps a source column to its type, for JSON that carries no schema."""
    codes: dict[str, dict[Property, Code]] = Field(default_factory=dict)
    """For each register column, maps the source's values to the register's."""
    own_key: Names = ()
    """The register columns that hold the source's key, where that is not the register's."""
    references: dict[str, str] = Field(default_factory=dict)
    """Maps a register column to the table whose `own_key` the source stores in it."""
    write_back: Annotated[
        Literal["sql"] | ToTopic | ToFunction | None, BeforeValidator(_write_back_form)
    ] = None
    """How the source is sent the values that another source owns."""

    @property
    def relation(self) -> tuple[str | None, str]:
        """The table's schema and name in the source's database."""
        if self.table:
            schema, dot, name = self.table.partition(".")
            return (schema, name) if dot else (None, self.table)
        *before, name = self.topic.split(".")
        return before[-1] if before else None, name

    @property
    def feed_name(self) -> str:
        """What the checkpoint and the journal have for a topic."""
        return self.topic or f"from:{self.root}"

    @property
    def as_read(self) -> Self:
        """Without what has no bearing on the rows that it gives."""
        return self.but(write_back=None)

    @property
    def steps(self) -> list[str]:
        """The root, and then each join's table. Empty for a topic."""
        return [self.root, *(join.table for join in self.join)] if self.root else []

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(self.steps))

    def joined_columns(self, before: int | None = None) -> dict[str, InputColumn]:
        """Those that the joins give, or only the joins before that step."""
        return {
            ours: InputColumn(step, theirs)
            for step, join in enumerate(self.join, 1)
            for ours, theirs in join.columns.items()
            if before is None or step < before
        }

    def matched(self, step: int) -> dict[str, InputColumn]:
        """For each column of that join's `match`, the column that it has to equal."""

        def named(name: str) -> InputColumn:
            table, dot, column = name.rpartition(".")
            if not dot:
                return self.joined_columns(step).get(name, InputColumn(0, name))
            if not (steps := [n for n, one in enumerate(self.steps[:step]) if one == table]):
                raise ValueError(
                    f"`{name}` is of no table that comes before. Join `{table}` first."
                )
            return InputColumn(steps[-1], column)

        return {theirs: named(ours) for theirs, ours in self.join[step - 1].match.items()}

    def words_in(self, computed: str) -> set[str]:
        """In lower case. The columns that the expression reads are among them."""
        return set(_SQL_WORD.findall(self.computed[computed].lower()))

    def derived(self, step: int, names: Collection[str] | None) -> tuple[str, ...]:
        """The stored columns that depend on these of one step's table, or on any of them."""
        whole = {step} if names is None else set()

        def depends(column: InputColumn) -> bool:
            return column.step in whole or (column.step == step and column.name in (names or ()))

        for later in range(step + 1, len(self.steps)):
            whole |= {later} if any(map(depends, self.matched(later).values())) else set()
        given = self.joined_columns()
        found = [name for name in (() if step else names or ()) if name not in given]
        found += [name for name, column in given.items() if depends(column)]
        for name in self.computed:
            is_derived = self.words_in(name) & {one.lower() for one in found}
            found = [one for one in found if one != name] + [name] * bool(is_derived)
        return tuple(dict.fromkeys(filter(None, map(self.stored_as, found))))

    def stored_as(self, name: str) -> str | None:
        """The register's name for a column of the source's row. None if it is excluded."""
        renamed = (ours for ours, theirs in self.columns.items() if name in theirs)
        return None if name in self.exclude else next(renamed, name)

    @model_validator(mode="after")
    def _one_use_for_each_column(self) -> Self:
        used = [*self.exclude, *(name for names in self.columns.values() for name in names)]
        for name in used:
            if used.count(name) > 1:
                raise ValueError(f"The source column `{name}` is used twice. Keep one use.")
        if len({name.lower() for name in self.columns}) < len(self.columns):
            raise ValueError("Two columns differ only in case, which Spark ignores. Rename one.")
        return self

    @model_validator(mode="after")
    def _topic_or_tables(self) -> Self:
        if bool(self.topic) == bool(self.root):
            raise ValueError("Give it either `topic`, or `from` with a register table.")
        if self.topic and (self.where or self.join or self.computed):
            raise ValueError(
                "`where`, `join` and `computed` work on register tables. Give the topic a table "
                "of its own, and name that under `from`."
            )
        if isinstance(self.write_back, ToTopic) and self.write_back.topic == self.topic:
            raise ValueError("`write_back` names the topic that is read. Give it one of its own.")
        if self.root and (self.table or self.declared):
            raise ValueError("`table` and `schema` describe a topic. Remove them.")
        given = [
            name.lower() for one in (*(j.columns for j in self.join), self.computed) for name in one
        ]
        for name in (name for name in given if given.count(name) > 1):
            raise ValueError(f"The column `{name}` is given twice. Rename one.")
        for step in range(1, len(self.steps)):
            self.matched(step)
        return self
