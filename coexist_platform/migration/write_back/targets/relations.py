"""The database tables that a target's row lives in: its own, or those that it is joined from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from coexist_platform.project.project import Project
from coexist_platform.project.table_source import InputColumn, Order, TableSource
from coexist_platform.project.table_spec import TableSpec


@dataclass(frozen=True)
class Relation:
    """Its columns have the database's names. The others are those of the source's row."""

    schema: str | None
    name: str
    match: Mapping[str, str] = field(default_factory=dict)
    """For a joined table: maps a column of the root's key to its own."""
    columns: Mapping[str, str] = field(default_factory=dict)
    where: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    order: Sequence[Order] = ()

    def __str__(self) -> str:
        return ".".join(filter(None, (self.schema, self.name)))


def relations(project: Project, spec: TableSpec) -> list[Relation]:
    """The root first, which has every column that no other has."""
    source = spec.source
    if not source.root:
        return [Relation(*source.relation)]
    found = []
    for step in (step for step in range(len(source.steps)) if not _why_shared(project, spec, step)):
        own = _input(project, spec, step)
        assert own is not None

        def there(name: str, own: TableSource = own) -> str:
            return own.columns.get(name, (name,))[-1]

        if not step:
            columns = {name: there(name) for name in own.columns}
            found.append(
                Relation(*own.relation, {}, columns, {there(n): v for n, v in source.where.items()})
            )
            continue
        join = source.join[step - 1]
        by_key = (Order(name, False, False) for name in project.written[join.table].key)
        found.append(
            Relation(
                *own.relation,
                {equal.name: there(name) for name, equal in source.matched(step).items()},
                {ours: there(theirs) for ours, theirs in join.columns.items()},
                {there(name): values for name, values in join.where.items()},
                [one._replace(column=there(one.column)) for one in (*join.order, *by_key)],
            )
        )
    return found


def why_irreversible(project: Project, spec: TableSpec, name: str) -> str | None:
    """Why a column of a joined source's row cannot be written through to its database."""
    source = spec.source
    if not source.root:
        return None
    if name in source.computed:
        return "is computed"
    step, column = source.joined_columns().get(name, InputColumn(0, name))
    if why := _why_shared(project, spec, 0) or _why_shared(project, spec, step):
        return why
    own, join = _input(project, spec, step), source.join[step - 1] if step else None
    picking = (
        {*join.where, *join.match, *(o.column for o in join.order)} if join else {*source.where}
    )
    if column in picking:
        return f"decides which row of {source.steps[step]} is taken"
    if own and column in (*own.codes, *own.references):
        return f"is translated on its way into {source.steps[step]}"
    return None


def _input(project: Project, spec: TableSpec, step: int) -> TableSource | None:
    return project.written[spec.source.steps[step]].topic_sources.get(spec.source_name)


def _why_shared(project: Project, spec: TableSpec, step: int) -> str | None:
    source = spec.source
    if (own := _input(project, spec, step)) is None or own.own_key:
        return f"comes from {source.steps[step]}, which is no copy of a table in {spec.source_name}"
    root_key = {InputColumn(0, name) for name in project.written[source.root].key}
    if step and set(source.matched(step).values()) != root_key:
        return f"comes from a row of {source.steps[step]} that other rows may share"
    if step and set(source.join[step - 1].where) & {*own.codes, *own.references}:
        return f"is picked by a value that is translated on its way into {source.steps[step]}"
    return None
