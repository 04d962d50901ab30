"""Checks that no setting of a table's connector or database loses data before it reaches Kafka."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property, partial

from coexist_platform.migration.reconciliation.source_rows import source_table
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.checks.sources import (
    NOT_RUNNING,
    connector_of,
    of_each_topic,
)
from coexist_platform.monitoring.checks.verdict import Verdict
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.databases.catalogue import TableName
from coexist_platform.sources.databases.connection import SourceDatabase
from coexist_platform.sources.databases.log_settings import server_faults, supplemental_faults
from coexist_platform.sources.debezium.audit import (
    COLUMN_LISTS,
    NULLS_AS_DEFAULTS,
    UNKNOWN_TYPES,
    Risk,
    audit,
)
from coexist_platform.sources.debezium.filters import entries, is_listed

_UNWATCHED = Verdict.unchecked("Add `connect` to the source, so that its connector can be asked.")


@of_each_topic
def captured(inspection: Inspection, spec: TableSpec) -> Verdict:
    """The source has the table and sends its changes, without the columns that are excluded."""
    if not inspection.has_kafka(source := spec.source_name):
        return NOT_RUNNING
    capture = inspection.capture(source)
    if gaps := list(capture.gaps(spec, inspection.ctx.store(spec).checkpoint().stream(source))):
        return Verdict(False, " ".join(gaps))
    return Verdict(True, "As its file says.") if capture.connector else _UNWATCHED


@of_each_topic
def connector_settings(inspection: Inspection, spec: TableSpec) -> Verdict:
    """No setting of the connector, or of its database's log, loses this table's data."""
    if not inspection.has_kafka(spec.source_name):
        return NOT_RUNNING
    source, exposure = spec.source_name, _Exposure(inspection, spec)
    faults = list(exposure.database_faults())
    if connector := connector_of(inspection, spec):
        settings = inspection.once(("settings", source), connector.settings)
        placeholder = inspection.ctx.project.source(source).placeholder
        risks = inspection.once(("risks", source), partial(audit, settings, placeholder))
        faults += (f"{r.setting}: {r.cause} {r.remedy}" for r in risks if exposure.has(r, settings))
    if faults:
        remedy = f"Then run `coexist resnapshot {spec.name}` for what is lost."
        return Verdict(False, " ".join([*faults, remedy]), {"settings": len(faults)})
    return (
        Verdict(True, "None is known to lose data.", {"settings": 0}) if connector else _UNWATCHED
    )


class _Exposure:
    """Which risks are real for one table. One that cannot be ruled out counts."""

    def __init__(self, inspection: Inspection, spec: TableSpec) -> None:
        self._inspection, self._ctx, self._spec = inspection, inspection.ctx, spec
        checkpoint = self._ctx.store(spec).checkpoint()
        self._stream = checkpoint.stream(spec.source_name)
        self._columns = [c for c in checkpoint.columns if c.name in self._stream.columns]
        schema, name = spec.source.relation
        self._table = TableName(schema or "", name)
        source = spec.source_name
        self._database = inspection.once(
            ("database", source), partial(self._ctx.sources.database, source)
        )

    def database_faults(self) -> Iterator[str]:
        if self._database:
            database = SourceDatabase(self._database)
            faults = self._inspection.once(
                ("log", self._spec.source_name), partial(server_faults, database)
            )
            if database.kind == "oracle":
                faults = supplemental_faults(database, self._table)
            yield from (f"{fault.why} Run `{fault.statement}`." for fault in faults)

    def has(self, risk: Risk, settings: Mapping[str, str]) -> bool:
        listed = settings.get(risk.setting, "")
        if risk.setting in COLUMN_LISTS:
            return self._is_filtered(listed, keeps="include" in risk.setting)
        if risk.setting == UNKNOWN_TYPES:
            return self._lacks_a_column()
        if risk.setting.startswith("column.truncate."):
            return any(is_listed(listed, f"{self._table}.{c.source_name}") for c in self._columns)
        if risk.cause == NULLS_AS_DEFAULTS:
            return bool(self._stream.nullable_defaults)
        if risk.setting == "snapshot.mode":
            return self._stream.snapshot is None
        if risk.setting == "skipped.operations" and self._spec.on_truncate == "ignore":
            return bool(set(listed) & set("cud"))
        return risk.is_certain or any(column.type.kind in risk.kinds for column in self._columns)

    @cached_property
    def _wanted(self) -> list[str] | None:
        """The source's columns that the table does not exclude, if its database can be asked."""
        if self._database is None:
            return None
        columns = source_table(self._ctx, self._spec).columns
        return [name for name in columns if name not in self._spec.source.exclude]

    def _lacks_a_column(self) -> bool:
        if self._wanted is None:
            return True
        return bool(self._columns) and len(self._columns) < len(self._wanted)

    def _is_filtered(self, listed: str, *, keeps: bool) -> bool:
        if not (keeps or any(map(self._may_concern, entries(listed)))):
            return False
        if self._wanted is not None:
            return any(is_listed(listed, f"{self._table}.{name}") != keeps for name in self._wanted)
        # An entry is harmless if it is for another table, or names a column that is excluded.
        excluded = [f"{self._table}.{name}" for name in self._spec.source.exclude]
        return keeps or any(
            self._may_concern(entry) and not any(is_listed(entry, name) for name in excluded)
            for entry in entries(listed)
        )

    def _may_concern(self, entry: str) -> bool:
        cuts = [dot.start() for dot in re.finditer(r"\\?\.", entry)]
        is_for_any = entry.startswith((".*", ".+")) and len(cuts) < 3
        return is_for_any or any(is_listed(entry[:cut], str(self._table)) for cut in cuts)
