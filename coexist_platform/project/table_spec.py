"""The model of a table file in assets/."""

import hashlib
import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictBool,
    StrictInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from coexist_platform.core.column_types import WrittenType, parse_type
from coexist_platform.core.cron import Cron, longest_gap
from coexist_platform.core.errors import UsageError, suggest
from coexist_platform.core.frozen import Frozen
from coexist_platform.core.layout import ExpressionIndex, Index, Layout
from coexist_platform.core.names import Names, as_list, is_safe, safe_name
from coexist_platform.core.reconciliation import Reconciling
from coexist_platform.core.units import Duration, Share, Whole, format_duration
from coexist_platform.project.maintenance_spec import USUAL_DEADLINE, MaintenanceSpec
from coexist_platform.project.ownership import Part, ProcessName
from coexist_platform.project.personal_data import LegalHold, PersonalData, WrittenTerm, one_or_more
from coexist_platform.project.settings import Property

Code = StrictBool | StrictInt | str | None
Engine = Literal["iceberg", "delta"]
InfinityPolicy = Literal["set_aside", "clamp", "set_null"]

WIRE_TYPES = ("time_ms", "timestamp_ms", "decimal_bytes", "variable_decimal")
"""Forms a value takes in JSON without a schema, beside the column types themselves."""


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


class TableSource(Frozen):
    topic: Annotated[str, AfterValidator(_topic_name)]
    columns: dict[Annotated[str, AfterValidator(_column_name)], Names] = Field(default_factory=dict)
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

    @property
    def relation(self) -> tuple[str | None, str]:
        """The table's schema and name in the source's database."""
        if self.table:
            schema, dot, name = self.table.partition(".")
            return (schema, name) if dot else (None, self.table)
        *before, name = self.topic.split(".")
        return before[-1] if before else None, name

    @model_validator(mode="after")
    def _one_use_for_each_column(self) -> Self:
        used = [*self.exclude, *(name for names in self.columns.values() for name in names)]
        for name in used:
            if used.count(name) > 1:
                raise ValueError(f"The source column `{name}` is used twice. Keep one use.")
        if len({name.lower() for name in self.columns}) < len(self.columns):
            raise ValueError("Two columns differ only in case, which Spark ignores. Rename one.")
        return self


class TableFile(MaintenanceSpec, Layout):
    description: str = ""
    sources: dict[str, TableSource]
    append_only: bool = False
    types: dict[str, WrittenType] = Field(default_factory=dict)
    on_truncate: Literal["stop", "apply", "ignore"] = "stop"
    on_infinity: InfinityPolicy = "set_aside"
    max_deletes_per_hour: Annotated[Whole, Field(ge=0)] | None = None
    max_bad_records: Annotated[Share, Field(le=1)] = 0.1
    max_lag: Duration = timedelta(minutes=15)
    check_schedule: Cron = "15 3 * * *"
    secondary_indexes: Names = ()
    expression_indexes: tuple[ExpressionIndex, ...] = ()
    hudi_options: dict[str, Property] = Field(default_factory=dict)
    engines: Annotated[
        tuple[Engine, ...],
        BeforeValidator(as_list, json_schema_input_type=list[Engine] | Engine),
        AfterValidator(lambda engines: tuple(dict.fromkeys(engines))),
    ] = ()
    personal_data: Annotated[
        tuple[PersonalData, ...],
        BeforeValidator(one_or_more, json_schema_input_type=list[PersonalData] | PersonalData),
    ] = ()
    personal_key: bool | None = None
    """By default a key is personal unless it is made of whole numbers."""
    legal_hold: LegalHold | None = None
    redact_mentions: StrictBool | Names = False
    """Whether, or in which columns, an erased person's name or number is redacted from text."""
    history: WrittenTerm | None = None
    process: ProcessName | None = None
    parts: tuple[Part, ...] = ()
    reconcile: Reconciling = Reconciling()
    echo_wait: Duration = timedelta(minutes=2)

    @property
    def deadline(self) -> timedelta:
        is_usual = self.personal_data and self.erasure_deadline is None
        return USUAL_DEADLINE if is_usual else super().deadline

    @property
    def soonest_gone(self) -> timedelta:
        if self.type == "merge_on_read":
            return super().soonest_gone
        return self.retention + longest_gap(self.cleaning.schedule)

    @property
    def gone_within(self) -> timedelta:
        return super().gone_within if self.type == "merge_on_read" else self.soonest_gone

    @property
    def readable_for(self) -> timedelta:
        return max(self.retention, self.history.longest) if self.history else self.retention

    @property
    def expiry_interval(self) -> timedelta:
        """How often old versions leave the history. Seldom, since it reads every key."""
        return min(timedelta(days=30), timedelta(days=self.readable_for.days // 10))

    @property
    def deleted_row_stays(self) -> timedelta:
        """At most. An erased row leaves the history at once, and so is `gone_within` sooner."""
        if not self.history:
            return self.gone_within
        expiry = self.history.longest + self.expiry_interval + longest_gap(self.cleaning.schedule)
        return max(self.gone_within, expiry)

    @property
    def promise(self) -> str:
        back, gone = map(format_duration, (self.retention, self.gone_within))
        who = "person" if self.personal_data else "row"
        if self.history:
            kept = self.history.written()
            return (
                f"Readable {kept} back, deleted rows too; an erased person is gone within {gone}."
            )
        return f"Readable {back} back; a deleted {who} is gone within {gone}."

    def rules_for(self, subject: str) -> list[PersonalData]:
        return [rule for rule in self.personal_data if rule.subject == subject]

    @field_validator("compaction")
    @classmethod
    def _has_logs(cls, compaction: Any, given: ValidationInfo) -> Any:
        if given.data.get("type") == "copy_on_write":
            raise ValueError("A copy-on-write table has no logs to compact. Remove `compaction`.")
        return compaction

    @field_validator("secondary_indexes")
    @classmethod
    def _leads_to_a_record(cls, names: Names, given: ValidationInfo) -> Names:
        index = given.data.get("index", Index())
        if names and not (index.type == "record" and index.is_global):
            raise ValueError(
                "A secondary index finds rows through the global record index. "
                "Add `index: {type: record, global: true}`."
            )
        return names

    @field_validator("expression_indexes")
    @classmethod
    def _kept_by_one_writer(cls, indexes: Any, given: ValidationInfo) -> Any:
        if indexes and given.data.get("concurrency") == "non_blocking":
            raise ValueError(
                "Concurrent writers cannot keep such an index true. "
                "Remove `expression_indexes` or `concurrency`."
            )
        return indexes

    @model_validator(mode="after")
    def _keyed_or_append_only(self) -> Self:
        if self.key and self.append_only:
            raise ValueError("An append-only table has no key. Remove `key` or `append_only`.")
        if not self.key and not self.append_only:
            raise ValueError(
                "Without a key, an update or a delete cannot find its row. Add `key: [column]`, "
                "or `append_only: true` if rows are only ever inserted."
            )
        if not self.sources:
            raise ValueError("A table needs a source: `sources: {erp: {topic: ...}}`.")
        if len(self.sources) > 1 and self.append_only:
            raise ValueError("Without a key, two sources' rows cannot be matched. Add `key`.")
        return self


class TableSpec(TableFile):
    name: str
    chosen_source: str | None = Field(default=None, exclude=True)

    @property
    def file(self) -> str:
        return f"assets/{self.name}.yaml"

    @property
    def has_several_sources(self) -> bool:
        return len(self.sources) > 1

    @property
    def first_source(self) -> str:
        return next(iter(self.sources))

    def require_source(self, source: str) -> None:
        if source not in self.sources:
            cause = f"It takes no changes from `{source}`."
            raise UsageError(f"Table {self.name}", cause, suggest(source, self.sources))

    def through(self, source: str) -> Self:
        """The same table, with that source as its `source`."""
        chosen = None if source == self.first_source else source
        return self if chosen == self.chosen_source else self.but(chosen_source=chosen)

    @property
    def streams(self) -> list[Self]:
        return list(map(self.through, self.sources))

    @property
    def stream_name(self) -> str:
        """Identifies one table and source pair. Each such stream runs or stops independently."""
        return f"{self.name}@{self.chosen_source}" if self.chosen_source else self.name

    @property
    def processes(self) -> list[str]:
        """The table's processes. The first covers everything that no entry in `parts` does."""
        return list(dict.fromkeys([self.process or self.name, *(p.process for p in self.parts)]))

    @property
    def source_name(self) -> str:
        return self.chosen_source or self.first_source

    @property
    def source(self) -> TableSource:
        return self.sources[self.source_name]

    @property
    def layout(self) -> Layout:
        return Layout(**{name: getattr(self, name) for name in Layout.model_fields})

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()
