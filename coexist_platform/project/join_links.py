"""Checks a joined table against its inputs' files, and gives it their rules for personal data."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from coexist_platform.core.errors import UsageError, suggest
from coexist_platform.project.erasability import require_erasable
from coexist_platform.project.personal_data import PersonalData
from coexist_platform.project.table_source import InputColumn, TableSource
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.project.yaml_file import YamlFile

Tables = Mapping[str, TableSpec]


def inputs_first(tables: Tables, names: Iterable[str]) -> list[list[str]]:
    """The named tables in levels, each after those that it is joined from."""
    depths: dict[str, int] = {}

    def depth(name: str) -> int:
        if name not in depths:
            depths[name] = 0
            inputs = tables[name].inputs if name in tables else []
            depths[name] = max((depth(one) + 1 for one in inputs), default=0)
        return depths[name]

    levels: dict[int, list[str]] = {}
    for name in dict.fromkeys(names):
        levels.setdefault(depth(name), []).append(name)
    return [levels[level] for level in sorted(levels)]


def all_inputs(tables: Tables, spec: TableSpec) -> set[str]:
    """Also the inputs of its inputs."""
    found, waiting = set[str](), spec.inputs
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += tables[name].inputs if name in tables else []
    return found


def linked_joins(
    tables: Tables, unknown: Collection[str] = ()
) -> tuple[dict[str, TableSpec], dict[str, UsageError]]:
    """The tables with what they inherit, and the errors of those that cannot run."""
    linked, errors = dict(tables), dict[str, UsageError]()
    for level in inputs_first(tables, (name for name, spec in tables.items() if spec.inputs)):
        for name in level:
            try:
                _require_inputs(tables[name], tables, {*unknown, *errors})
                linked[name] = _inheriting(tables[name], linked)
                require_erasable(linked[name], YamlFile(tables[name].file, {}))
            except UsageError as error:
                errors[name] = error
    return linked, errors


def _require_inputs(spec: TableSpec, tables: Tables, unknown: Collection[str]) -> None:
    if spec.name in all_inputs(tables, spec):
        raise UsageError(spec.file, "It is joined from itself.", "Name other tables.")
    for name in spec.inputs:
        if name in unknown:
            cause = f"It is joined from {name}, which does not run."
            raise UsageError(spec.file, cause, f"Mend and approve assets/{name}.yaml.")
        if name not in tables:
            cause = f"It is joined from `{name}`, which is no table."
            raise UsageError(spec.file, cause, suggest(name, tables.keys() - {spec.name}))
        if tables[name].append_only:
            cause = f"It is joined from {name}, which has no key to find its rows by."
            raise UsageError(spec.file, cause, f"Give {tables[name].file} a `key`.")


def _inheriting(spec: TableSpec, tables: Tables) -> TableSpec:
    """Whatever its own file says, it must not keep what is erased from an input."""
    for source in (source for source in spec.sources.values() if source.root):
        row = _JoinedRow(spec.file, source, [tables[one] for one in source.steps])
        hold = row.tables[0].legal_hold
        held_by = row.stored(InputColumn(0, hold.column)) if hold else None
        spec = spec.but(
            personal_data=_merged([*spec.personal_data, *row.rules()]),
            legal_hold=spec.legal_hold or (hold.but(column=held_by) if hold and held_by else None),
            redact_mentions=_either(spec.redact_mentions, row.redacted()),
        )
    return spec


def _either(one: bool | tuple[str, ...], other: bool | tuple[str, ...]) -> bool | tuple[str, ...]:
    if isinstance(one, tuple) and isinstance(other, tuple):
        return _union(one, other)
    return True if True in (one, other) else one or other or False


def _union(*groups: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for names in groups for name in names))


def _merged(rules: Iterable[PersonalData]) -> tuple[PersonalData, ...]:
    """One rule for each way in which a row names a person. Deleting outranks blanking."""
    merged: dict[str, PersonalData] = {}
    for rule in rules:
        first = merged.setdefault(link := rule.link, rule)
        blank = _union(first.blank, rule.blank) if first.blank and rule.blank else ()
        merged[link] = first.but(
            blank=blank, blank_if_held=_union(first.blank_if_held, rule.blank_if_held)
        )
    return tuple(merged.values())


@dataclass(frozen=True)
class _JoinedRow:
    """Follows the inputs' columns to the joined table's."""

    file: str
    source: TableSource
    tables: list[TableSpec]
    """For each step."""

    def stored(self, column: InputColumn) -> str | None:
        """A stored column that has the same value."""
        source, given = self.source, self.source.joined_columns()
        names = [name for name, its in given.items() if its == column]
        if not column.step and column.name not in (*given, *source.computed):
            names.append(column.name)
        equal = source.matched(column.step).get(column.name) if column.step else None
        found = (equal and self.stored(equal), *map(source.stored_as, names))
        return next((n for n in found if n and n not in (*source.codes, *source.references)), None)

    def redacted(self) -> bool | tuple[str, ...]:
        found: bool | tuple[str, ...] = False
        for step, names in enumerate(table.redact_mentions for table in self.tables):
            found = _either(
                found, names if isinstance(names, bool) else self.source.derived(step, names)
            )
        return found

    def rules(self) -> Iterator[PersonalData]:
        for step, table in enumerate(self.tables):
            for rule in table.personal_data:
                is_deleted = not (step or rule.blank)
                blank = () if is_deleted else self.source.derived(step, rule.blank or None)
                if is_deleted or blank:
                    told = self._told(step, rule)
                    # The root's legal hold does not cover what is joined to it.
                    others = tuple(name for name in blank if name not in told.telling)
                    if_held = others if step else self.source.derived(0, rule.blank_if_held)
                    yield told.but(
                        blank=blank,
                        blank_if_held=if_held,
                        own_record=told.own_record and not step,
                        identifiers=None,
                    )

    def _told(self, step: int, rule: PersonalData) -> PersonalData:
        """The rule, over columns of the joined table that say whose the input's row is."""
        table = self.tables[step]
        names = {n: self.stored(InputColumn(step, n)) for n in (*rule.telling, *table.key)}
        if all(names[name] for name in rule.telling):
            where = {names[name]: values for name, values in rule.where.items()}
            return rule.but(by=tuple(names[name] for name in rule.by), where=where)
        if all(key := tuple(names[name] for name in table.key)):
            return PersonalData(
                subject=rule.subject, by=_union(filter(None, key)), through=table.name
            )
        lacking = next(name for name in rule.telling if not names[name])
        raise UsageError(
            self.file,
            f"It takes a {rule.subject}'s data from {table.name}, without the column that says "
            "whose it is, so an erasure could not find it.",
            f"Store `{lacking}` of {table.name} too.",
        )
