"""Which register column each of a source's columns fills."""

from collections.abc import Collection, Container, Mapping, Sequence
from difflib import SequenceMatcher

from coexist_platform.core.checkpoint import Column
from coexist_platform.core.errors import StopReason, TableStopped
from coexist_platform.core.names import is_safe, safe_name
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.fields import Field, RowSchema

Binding = Mapping[str, Field]
"""Register column: the source column that fills it."""


def register_names(
    schema: RowSchema, spec: TableSpec, existing: Collection[str], own: Sequence[Column], place: str
) -> Binding:
    """`own` are those of the existing columns that this source has sent."""
    source = spec.source
    fields = [f for f in schema.fields if not {f.name, f.wire_name} & set(source.exclude)]
    declared = {theirs: ours for ours, names in source.columns.items() for theirs in names}
    stored = {column.source_name: column.name for column in own}
    # A column whose name has changed only its letter case is still that column.
    caseless = {theirs.lower(): ours for theirs, ours in (stored | declared).items()}
    recased = {f.name: caseless[f.name.lower()] for f in fields if f.name.lower() in caseless}
    names: dict[str, str] = {}
    for known in (declared, stored, {name: name for name in [*existing, *source.columns]}, recased):
        for field in fields:
            name = known.get(field.name) or known.get(field.wire_name)
            if name and name not in names.values():
                names.setdefault(field.wire_name, name)
    # Names that are fine as they are go first, so a respelled one never takes their place.
    for field in sorted(fields, key=lambda field: not is_safe(field.name)):
        taken = [*existing, *source.columns, *names.values()]
        name = names.setdefault(field.wire_name, safe_name(field.name, taken))
        if name not in existing and field.name in declared.keys() & stored.keys():
            raise TableStopped(
                StopReason.SCHEMA,
                place,
                f"`{field.name}` is already stored as `{stored[field.name]}`, and a stored "
                "column cannot be renamed.",
                f"Remove `{name}` from `columns` in {spec.file}.",
            )
    return {names[field.wire_name]: field for field in fields}


def require_real_exclusions(
    spec: TableSpec, schema: RowSchema, binding: Binding, known: Container[str], place: str
) -> None:
    """A misspelt exclusion would store the very column that it was meant to keep out."""
    source = spec.source
    sent = {name for field in schema.fields for name in (field.name, field.wire_name)}
    kept = {name.lower(): f.name for name, f in binding.items() if name not in source.columns}
    kept |= {field.name.lower(): field.name for field in binding.values()}
    # A connector that comes to leave a column out must not make its neighbour look misspelt.
    new = [field.name.lower() for name, field in binding.items() if name not in known]
    for name in set(source.exclude) - sent:
        alike = [name.lower(), *(one for one in new if _is_a_slip(name.lower(), one))]
        if near := next((kept[one] for one in alike if one in kept), None):
            cause = f"{spec.file} excludes `{name}`, but the row has no such column."
            remedy = f"Did you mean `{near}`? If not, take `{name}` out of `exclude`."
            raise TableStopped(StopReason.SCHEMA, place, cause, remedy)


def _is_a_slip(typed: str, name: str) -> bool:
    """A wrong letter, or two that are missing or swapped. `token_sent_at` is no `token`."""
    same = sum(block.size for block in SequenceMatcher(None, typed, name).get_matching_blocks())
    return len(typed) + len(name) - 2 * same <= min(2, same // 2)
