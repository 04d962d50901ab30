"""What a table file says."""

import hashlib
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from coexist_platform.model.column_types import WrittenType, parse_type
from coexist_platform.model.frozen import Frozen
from coexist_platform.model.names import is_safe, safe_name
from coexist_platform.model.units import Share

InfinityPolicy = Literal["set_aside", "clamp", "set_null"]

WIRE_TYPES = ("time_ms", "timestamp_ms", "decimal_bytes", "variable_decimal")
"""Forms a value takes in JSON without a schema, beside the column types themselves."""


def _as_list(written: object) -> object:
    return [written] if isinstance(written, str) else written


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(names)) < len(names):
        raise ValueError("It names a column twice. Remove one.")
    return names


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


Names = Annotated[tuple[str, ...], BeforeValidator(_as_list), AfterValidator(_distinct)]


class TableSource(Frozen):
    topic: Annotated[str, AfterValidator(_topic_name)]
    columns: dict[Annotated[str, AfterValidator(_column_name)], Names] = Field(default_factory=dict)
    """Register column: its name in the source, or each name it has had there."""
    exclude: Names = ()
    declared: dict[str, Annotated[str, AfterValidator(_wire_type)]] = Field(
        default_factory=dict, alias="schema"
    )
    """Source column: its type, for JSON that carries no schema."""

    @model_validator(mode="after")
    def _one_use_for_each_column(self) -> Self:
        used = [*self.exclude, *(name for names in self.columns.values() for name in names)]
        for name in used:
            if used.count(name) > 1:
                raise ValueError(f"The source column `{name}` is used twice. Keep one use.")
        if len({name.lower() for name in self.columns}) < len(self.columns):
            raise ValueError("Two columns differ only in case, which Spark ignores. Rename one.")
        return self


class Index(Frozen):
    type: Literal["bucket", "bloom"] = "bucket"
    buckets: Annotated[int, Field(ge=1, le=10_000, strict=True)] = 2

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, written: Any) -> Any:
        return {"type": written} if isinstance(written, str) else written


class Partitioning(Frozen):
    column: str
    by: Literal["value", "year", "month", "day"] = "value"

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, written: Any) -> Any:
        return {"column": written} if isinstance(written, str) else written


class Layout(Frozen):
    """The choices that decide where a row is stored. Only a rebuild can change them."""

    key: Names = ()
    type: Literal["merge_on_read", "copy_on_write"] = "merge_on_read"
    index: Index = Index()
    partition_by: Partitioning | None = None


class TableFile(Layout):
    description: str = ""
    sources: dict[str, TableSource]
    append_only: bool = False
    types: dict[str, WrittenType] = Field(default_factory=dict)
    on_truncate: Literal["stop", "apply", "ignore"] = "stop"
    on_infinity: InfinityPolicy = "set_aside"
    max_deletes_per_hour: Annotated[int, Field(ge=0, strict=True)] | None = None
    max_bad_records: Annotated[Share, Field(le=1)] = 0.1

    @model_validator(mode="after")
    def _keyed_or_append_only(self) -> Self:
        if self.key and self.append_only:
            raise ValueError("An append-only table has no key. Remove `key` or `append_only`.")
        if not self.key and not self.append_only:
            raise ValueError(
                "Without a key, an update or a delete cannot find its row. Add `key: [column]`, "
                "or `append_only: true` if rows are only ever inserted."
            )
        if len(self.sources) != 1:
            raise ValueError("A table takes one source: `sources: {erp: {topic: ...}}`.")
        return self


class TableSpec(TableFile):
    name: str

    @property
    def file(self) -> str:
        return f"assets/{self.name}.yaml"

    @property
    def source_name(self) -> str:
        return next(iter(self.sources))

    @property
    def source(self) -> TableSource:
        return self.sources[self.source_name]

    @property
    def layout(self) -> Layout:
        return Layout(**{name: getattr(self, name) for name in Layout.model_fields})

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()
