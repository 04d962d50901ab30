"""The groups and owners of a register's assets."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from coexist_platform.core.errors import UsageError
from coexist_platform.core.names import is_safe, safe_name
from coexist_platform.project.project import Project

_FIT_IN_ONE_GROUP = 30
_FEWEST_IN_A_GROUP = 3


@dataclass(frozen=True)
class Placement:
    group_name: str = "register"
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Each group's tables, by name or pattern. The first group that matches has the table."""
    owners: Sequence[str] = ()

    def groups_of(self, project: Project) -> dict[str, str]:
        """Many tables are grouped by their process, or else by the first word of their name."""
        chosen: dict[str, str] = {}
        for group, patterns in self.groups.items():
            for pattern in patterns:
                try:
                    chosen = dict.fromkeys(project.known([pattern]), group) | chosen
                except UsageError as error:  # A dropped table must not stop the code location.
                    logging.getLogger("dagster").warning("The group %s: %s", group, error)
        rest = [name for name in table_names(project) if name not in chosen]
        written = project.written
        words = {n: (n in written and written[n].process) or n.split("_")[0] or n for n in rest}
        sizes = Counter(words.values() if len(rest) > _FIT_IN_ONE_GROUP else ())
        for name, word in words.items():
            is_apart = _FEWEST_IN_A_GROUP <= sizes[word] < len(rest)
            chosen[name] = f"{self.group_name}/{safe_name(word)}" if is_apart else self.group_name
        return chosen


def table_names(project: Project) -> list[str]:
    """The tables that get an asset, including broken and unapproved ones, so the UI shows them."""
    return list(filter(is_safe, project.names))
