"""The model of a table file in assets/."""

import hashlib
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictBool,
    ValidationInfo,
    field_validator,
    model_validator,
)

from coexist_platform.core.column_types import WrittenType
from coexist_platform.core.cron import Cron, longest_gap
from coexist_platform.core.errors import UsageError, suggest
from coexist_platform.core.layout import ExpressionIndex, Index, Layout
from coexist_platform.core.names import Names, as_list
from coexist_platform.core.reconciliation import Reconciling
from coexist_platform.core.units import Duration, Share, Whole, format_duration
from coexist_platform.project.maintenance_spec import USUAL_DEADLINE, MaintenanceSpec
from coexist_platform.project.ownership import Part, ProcessName
from coexist_platform.project.personal_data import LegalHold, PersonalData, WrittenTerm, one_or_more
from coexist_platform.project.settings import Property
from coexist_platform.project.table_source import TableSource

Engine = Literal["iceberg", "delta"]
InfinityPolicy = Literal["set_aside", "clamp", "set_null"]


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
    freshness: Duration | None = None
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

    @property
    def inputs(self) -> list[str]:
        """The register tables that it is joined from."""
        return list(dict.fromkeys(n for source in self.sources.values() for n in source.inputs))

    @property
    def joined_columns(self) -> set[str]:
        """Those that joins and expressions give. None is stored until its input has had a row."""
        given = ((s, n) for s in self.sources.values() for n in (*s.joined_columns(), *s.computed))
        return {stored for source, name in given if (stored := source.stored_as(name))}

    @property
    def topic_sources(self) -> dict[str, TableSource]:
        return {name: source for name, source in self.sources.items() if source.topic}

    def rules_for(self, subject: str) -> list[PersonalData]:
        return [rule for rule in self.personal_data if rule.subject == subject]

    @field_validator("compaction")
    @classmethod
    def _has_logs(cls, compaction: Any, given: ValidationInfo) -> Any:
        if given.data.get("type") == "copy_on_write":
            raise ValueError("A copy-on-write table has no logs to compact. Remove `compaction`.")
        return compaction

    @field_validator("freshness")
    @classmethod
    def _can_be_observed(cls, freshness: timedelta | None) -> timedelta | None:
        if freshness is not None and freshness < timedelta(minutes=15):
            raise ValueError("Dagster hears of commits minutes apart. Write `15m` or more.")
        return freshness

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
        if self.append_only and self.inputs:
            raise ValueError("A joined table's rows change. Give it its root's `key`.")
        if len(self.sources) > 1 and self.append_only:
            raise ValueError("Without a key, two sources' rows cannot be matched. Add `key`.")
        if len(self.sources) == 1 and any(one.write_back for one in self.sources.values()):
            raise ValueError(
                "Its only source owns every value. Add another, or remove `write_back`."
            )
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
    def topic_streams(self) -> list[Self]:
        return list(map(self.through, self.topic_sources))

    @property
    def write_back_streams(self) -> list[Self]:
        return [self.through(name) for name, source in self.sources.items() if source.write_back]

    @property
    def write_back_name(self) -> str:
        """Write-back to a source is paused, stopped and retried apart from the stream from it."""
        return f"{self.name}@{self.source_name}:write-back"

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
