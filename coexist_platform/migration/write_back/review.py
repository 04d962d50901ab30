"""What a write-back would write, for the person who is to sign it."""

from collections.abc import Iterator

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError, UsageError
from coexist_platform.core.names import safe_name
from coexist_platform.migration.write_back.drift import can_compare, measure_drift
from coexist_platform.migration.write_back.targets.opening import no_account
from coexist_platform.migration.write_back.targets.relations import relations, why_irreversible
from coexist_platform.migration.write_back.translation import target_names
from coexist_platform.project.project import Project
from coexist_platform.project.table_source import ToFunction, ToTopic
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.databases.tables import SourceTable


def written_columns(ctx: Context, spec: TableSpec) -> dict[str, str]:
    """Those that it has and another source has too, and so may come to own. With its names."""
    others = (one for one in spec.streams if one.source_name != spec.source_name)
    shared = {name for one in others for name in columns_of(ctx, one)}
    fixed = spec.source.own_key or spec.key
    return {
        n: theirs for n, theirs in columns_of(ctx, spec).items() if n in shared and n not in fixed
    }


def columns_of(ctx: Context, spec: TableSpec) -> dict[str, str]:
    """The register's columns that a source has, with its names, though it may have sent no row."""
    checkpoint, source = ctx.store(spec).checkpoint(), spec.source
    if checkpoint.stream(spec.source_name).columns and not source.root:
        return target_names(spec, checkpoint)
    own = [*source.joined_columns(), *source.computed]
    account = ctx.project.source(spec.source_name).write_back.database
    if source.root:
        root = ctx.project.written[source.root]
        own += [name for one in root.streams for name in columns_of(ctx, one)]
    elif database := ctx.sources.database(spec.source_name) or account:
        own += SourceTable(database, *source.relation).columns
    else:
        own += (names[-1] for names in source.columns.values())
        own += (name for name in (*source.codes, *source.references) if name not in source.columns)
    return {safe_name(ours): name for name in own if (ours := source.stored_as(name))}


def require_reversible(ctx: Context, spec: TableSpec) -> None:
    project = ctx.project
    if spec.source.write_back == "sql" and not project.source(spec.source_name).write_back.database:
        raise no_account(spec)
    for name, theirs in written_columns(ctx, spec).items() if spec.source.root else ():
        if why := why_irreversible(project, spec, theirs):
            cause = f"`{name}` {why}, so it cannot be written back to {spec.source_name}."
            remedy = "Take it out of the other sources, with `exclude`, or remove `write_back`."
            raise UsageError(spec.file, cause, remedy)


def write_back_consequences(
    ctx: Context, old: TableSpec | None, spec: TableSpec, compares_rows: bool
) -> Iterator[str]:
    source, form = spec.source_name, spec.source.write_back
    before = old.sources.get(source) if old else None
    if not form:
        if before and before.write_back:
            yield f"Nothing more is written to {source}, and what is waiting is dropped."
        return
    if old and old.sources == spec.sources:
        return
    try:
        names = written_columns(ctx, spec).values()
        yield f"It writes to {source}, {_where(ctx.project, spec, list(names))}"
        yield (
            "It does so while another source owns them, and inserts and deletes the rows that "
            f"{source} does not own."
        )
        if isinstance(form, ToTopic) and any(one.own_key for one in spec.sources.values()):
            yield "A topic gives no number back, so a module's new row keeps its made-up key."
        if compares_rows and not (before and before.write_back) and can_compare(ctx, spec):
            yield (
                f"{source} has drifted by {measure_drift(ctx, spec)}. That stays so until "
                f"`coexist write-back {spec.name} --catch-up`."
            )
    except CoexistError as error:
        yield f"It writes to {source}, which could not be looked at. {error}"


def columns_by_table(project: Project, spec: TableSpec, names: list[str]) -> dict[str, list[str]]:
    root, *joined = relations(project, spec)
    found: dict[str, list[str]] = {}
    for name in names:
        home = next((one for one in joined if name in one.columns), root)
        found.setdefault(str(home), []).append(home.columns.get(name, name))
    return found


def _where(project: Project, spec: TableSpec, names: list[str]) -> str:
    form, listed = spec.source.write_back, ", ".join(names) or "each column that it shares"
    if isinstance(form, ToTopic):
        return f"through the topic {form.topic}: {listed}."
    if isinstance(form, ToFunction):
        return f"through the function {form.python}: {listed}."
    database = project.source(spec.source_name).write_back.database
    tables = columns_by_table(project, spec, names)
    told = "; ".join(f"{table} ({', '.join(its)})" for table, its in tables.items()) or listed
    return f"in {database.url if database else 'its database'}: {told}."
