"""Which of a source's tables `propose` drafts."""

from collections.abc import Iterable, Sequence
from typing import Self

from coexist_platform.core.frozen import Frozen
from coexist_platform.core.names import is_pattern, matches
from coexist_platform.sources.databases.catalogue import TableName

NOT_CHOSEN = "It was not asked for."


class Selection(Frozen):
    rules: tuple[str, ...] = ()
    """Patterns, each after `+` to include or `-` to exclude. The last that matches counts."""
    seen: tuple[str, ...] = ()
    """The source's tables at the last run."""

    def amended(
        self, include: Sequence[str], exclude: Sequence[str], present: Iterable[str]
    ) -> Self:
        """Named tables are added to those that are `present`. A first run without any takes all."""
        rules = self.rules or [f"+{name}" for name in (present if include else ["*"])]
        new = [*(f"+{pattern}" for pattern in include), *(f"-{pattern}" for pattern in exclude)]
        replaced = {*include, *exclude}
        return self.but(rules=(*(rule for rule in rules if rule[1:] not in replaced), *new))

    def why_not(self, name: str, table: TableName, machinery: str | None = None) -> str | None:
        """Only its own name brings in a table of the ERP's machinery."""
        names = (name, table.name, str(table))
        rule = next((rule for rule in reversed(self.rules) if names_any(rule[1:], names)), None)
        if rule is None:
            return NOT_CHOSEN
        if rule[0] == "-":
            return f"It is excluded by `{rule[1:]}`."
        is_named = any(f"+{one}" in self.rules for one in names) or not is_pattern(rule[1:])
        return None if is_named else machinery


def names_any(pattern: str, names: Iterable[str]) -> bool:
    return any(matches(pattern, name) for name in names)
