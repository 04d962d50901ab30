"""Refuses a table file whose personal data could not be erased as it says."""

from collections.abc import Collection, Mapping

from coexist_platform.core.errors import UsageError, suggest
from coexist_platform.core.units import count, format_duration
from coexist_platform.project.personal_data import PersonalData
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.project.yaml_file import YamlFile


def require_erasable(spec: TableSpec, file: YamlFile) -> None:
    if spec.soonest_gone > spec.deadline:
        raise UsageError(
            file.place(["retention" if "retention" in file.document else "erasure_deadline"]),
            f"With this `retention` and these schedules, a row can take "
            f"{format_duration(spec.soonest_gone)} to leave the files, and the erasure deadline "
            f"is {format_duration(spec.deadline)}.",
            "Shorten `retention`, or lengthen `erasure_deadline` if the law allows.",
        )
    if spec.legal_hold and not spec.personal_data:
        cause = "A hold keeps rows from erasure, and nothing says whose rows these are."
        raise UsageError(file.place(["legal_hold"]), cause, "Add `personal_data`.")
    telling = [name for rule in spec.personal_data for name in rule.telling]
    for name in [*telling, *([spec.legal_hold.column] if spec.legal_hold else [])]:
        if all(name in s.exclude and name not in s.columns for s in spec.sources.values()):
            cause = f"`{name}` is excluded, and an erasure needs it to tell which rows are to go."
            raise UsageError(file.place(["sources"]), cause, "Take it out of `exclude`.")
    for rule in spec.personal_data:
        if fault := _fault(spec, rule):
            raise UsageError(file.place(["personal_data"]), *fault)


def _fault(spec: TableSpec, rule: PersonalData) -> tuple[str, str] | None:
    partition = spec.partition_by.column if spec.partition_by else None
    blanked = (*rule.blank, *rule.blank_if_held)
    if keyed := [name for name in blanked if name in spec.key]:
        cause = f"`{keyed[0]}` is part of the key, so it cannot be blanked."
        return cause, "Take it out of `blank`, or remove `blank` to delete the row."
    holding = [*(rule.telling if rule.through else ()), spec.legal_hold and spec.legal_hold.column]
    if needed := [name for name in rule.blank_if_held if name in holding]:
        cause = f"`{needed[0]}` says whether the row is held, so it cannot be blanked."
        return cause, "Take it out of `blank_if_held`."
    if rule.is_embedded and len(rule.by) > 1:
        return "`prefix` and `json_path` find an id in one column.", "Give `by` only that one."
    if rule.id_kind and rule.through:
        cause = "With `through`, `by` is a row's key, and not a person's id."
        return cause, "Give `id_kind` to the table that has the id."
    if partition in (*rule.by, *blanked):
        cause = f"`{partition}` names the table's folders, which Hudi's timeline keeps for good."
        return cause, "Partition by a column that is not personal."
    return None


def broken_links(tables: Mapping[str, TableSpec], broken: Collection[str]) -> dict[str, UsageError]:
    """Errors for tables whose `through` reaches no data subject. Skips links to broken files."""
    errors = {}
    for spec in tables.values():
        for rule in spec.personal_data:
            is_checkable = rule.through and rule.through not in broken
            if is_checkable and (fault := _link_fault(tables, spec, rule)):
                errors[spec.name] = UsageError(spec.file, *fault)
    return errors


def _link_fault(
    tables: Mapping[str, TableSpec], spec: TableSpec, rule: PersonalData
) -> tuple[str, str] | None:
    if (parent := tables.get(rule.through or "")) is None:
        cause = f"`through` names `{rule.through}`, which is no table."
        return cause, suggest(rule.through or "", tables.keys() - {spec.name})
    if not parent.rules_for(rule.subject):
        cause = f"{parent.file} does not say which {rule.subject} its rows belong to."
        return cause, "Add `personal_data` there too."
    if len(rule.by) != len(parent.key):
        cause = f"The key of {parent.name} has {count(len(parent.key), 'column')}."
        return cause, "Give `by` the columns that refer to that key, in its order."
    if spec.name in _ancestors(tables, spec, rule.subject):
        return "`through` leads back to this table.", "Let one table hold the person's id itself."
    return None


def _ancestors(tables: Mapping[str, TableSpec], spec: TableSpec, subject: str) -> set[str]:
    found: set[str] = set()
    waiting = [spec]
    while waiting:
        for rule in waiting.pop().rules_for(subject):
            if rule.through and rule.through in tables and rule.through not in found:
                found.add(rule.through)
                waiting.append(tables[rule.through])
    return found
