"""What erasures and exclusions in its inputs mean for a joined table."""

from collections.abc import Iterator, Mapping

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.project.table_spec import TableSpec


def blanked_by(spec: TableSpec) -> dict[str, tuple[str, ...]]:
    names = sorted({name for rule in spec.personal_data for name in rule.blank})
    return {n: tuple(r.link for r in spec.personal_data if n in r.blank) for n in names}


def out_of_reach(spec: TableSpec, stored: Checkpoint) -> Iterator[str]:
    """The columns in whose old values an erasure could no longer find the person."""
    for name, links in stored.stream(spec.source_name).blanked_by.items():
        covering = {r.link for r in spec.personal_data if not r.blank or name in r.blank}
        if not covering >= set(links):
            yield name


def excluded_in_inputs(spec: TableSpec, inputs: Mapping[str, Checkpoint]) -> tuple[str, ...]:
    """The columns that are made of one that an input has stored, and now excludes."""
    found: list[str] = []
    for step, table in enumerate(spec.source.steps):
        streams = inputs[table].streams.values()
        cleared = [
            column.name
            for column in inputs[table].columns
            if column not in inputs[table].key_columns
            if any(
                column.source_name in one.excluded or column.name in one.excluded_in_inputs
                for one in streams
            )
            if len(streams) == 1
            or not any(
                column.name in one.columns and column.source_name not in one.excluded
                for one in streams
            )
        ]
        found += spec.source.derived(step, cleared)
    return tuple(dict.fromkeys(found))


def may_change_picks(spec: TableSpec, table: TableSpec) -> bool:
    """Whether an erasure in that input can bring other rows into the result, or take some out.

    Its journal does not show that, since the erased values are gone from it.
    """
    source = spec.source
    blanked = {name for rule in table.personal_data for name in (*rule.blank, *rule.blank_if_held)}
    if table.name == source.root and blanked & source.where.keys():
        return True
    return any(
        blanked & {*join.where, *(order.column for order in join.order)}
        or (
            not set(table.key) <= join.match.keys()
            and any(set(rule.by) - join.match.keys() for rule in table.personal_data)
        )
        for join in source.join
        if join.table == table.name
    )
