"""Opens a source's target, in the form that its table file gives."""

from collections.abc import Mapping

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.column_types import STRING, ColumnType
from coexist_platform.core.errors import UsageError
from coexist_platform.migration.write_back.change import Target
from coexist_platform.migration.write_back.targets.function import FunctionTarget
from coexist_platform.migration.write_back.targets.relations import relations
from coexist_platform.migration.write_back.targets.sql import SqlTarget
from coexist_platform.migration.write_back.targets.topic import TopicTarget
from coexist_platform.migration.write_back.translation import target_names
from coexist_platform.project.table_source import ToFunction, ToTopic
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.databases.writing import WritableDatabase


def open_target(
    ctx: Context, spec: TableSpec, checkpoint: Checkpoint
) -> tuple[Target, dict[str, str]]:
    """With its name for each register column that it has."""
    form, names = spec.source.write_back, target_names(spec, checkpoint)
    if isinstance(form, ToFunction):
        return FunctionTarget(ctx.project.root, spec.file, form.python), names
    if isinstance(form, ToTopic):
        types = _types(ctx, spec, checkpoint, names)
        return TopicTarget(ctx.sources, spec.source_name, form.topic, types), names
    if (account := ctx.project.source(spec.source_name).write_back.database) is None:
        raise no_account(spec)
    own_key = [spec.source.columns.get(name, (name,))[-1] for name in spec.source.own_key]
    target = SqlTarget(WritableDatabase(account), relations(ctx.project, spec), own_key)
    # A joined row has columns that are in no table, and lacks some that are.
    return target, names if spec.source.root else target_names(spec, checkpoint, target.has_column)


def no_account(spec: TableSpec) -> UsageError:
    name = spec.source_name
    remedy = f"Add `write_back: {{database: {{url: ...}}}}` under `sources.{name}` in resources/."
    return UsageError(spec.file, f"It writes to {name}, which has no account for that.", remedy)


def _types(
    ctx: Context, spec: TableSpec, checkpoint: Checkpoint, names: Mapping[str, str]
) -> dict[str, ColumnType]:
    """A code is text, and a reference is the parent's own key."""
    types = {column.name: column.type for column in checkpoint.columns}
    types |= dict.fromkeys(spec.source.codes, STRING)
    for name, table in spec.source.references.items():
        parent = ctx.project.table(table).through(spec.source_name)
        own = ctx.store(parent).checkpoint().column(parent.source.own_key[0])
        types[name] = own.type if own else STRING
    return {theirs: types[name] for name, theirs in names.items()}
