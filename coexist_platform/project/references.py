"""Validates that each `references` entry names a table that maps the source's keys."""

from collections.abc import Collection, Mapping

from coexist_platform.core.errors import UsageError, suggest
from coexist_platform.project.table_spec import TableSpec


def broken_references(
    tables: Mapping[str, TableSpec], broken: Collection[str]
) -> dict[str, UsageError]:
    return {
        spec.name: UsageError(spec.file, *fault)
        for table in tables.values()
        for spec in table.streams
        for name in spec.source.references.values()
        if name not in broken and (fault := _fault(tables, spec, name))
    }


def _fault(tables: Mapping[str, TableSpec], spec: TableSpec, name: str) -> tuple[str, str] | None:
    if name not in tables or name == spec.name:
        cause = f"`references` names `{name}`, which is no other table."
        return cause, suggest(name, tables.keys() - {spec.name})
    parent, source = tables[name], spec.source_name
    if (
        len(parent.key) != 1
        or source not in parent.sources
        or len(parent.sources[source].own_key) != 1
    ):
        cause = f"`references` names {name}, which does not map the keys of {source}."
        return (
            cause,
            f"Give it a `key`, and an `own_key` under `sources.{source}`, of one column each.",
        )
    reached, waiting = set(), [name]
    while waiting:
        if (table := waiting.pop()) not in reached and source in getattr(
            tables.get(table), "sources", ()
        ):
            reached.add(table)
            waiting += tables[table].sources[source].references.values()
    if spec.name in reached:
        cause = "`references` lead back to this table, so each would wait for the other's rows."
        return cause, "Leave one of those columns as the module has it."
    return None
