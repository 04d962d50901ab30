"""Finds the tables of people, by their names, their columns and the tables around them."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence

from coexist_platform.core.words import noun, words
from coexist_platform.privacy.kinds import ANY_NAME
from coexist_platform.proposals.evidence import Evidence, PersonalColumn
from coexist_platform.proposals.links import Link
from coexist_platform.proposals.nouns import (
    Role,
    is_of_people,
    last_word,
    may_be_of_people,
    role_of,
)
from coexist_platform.proposals.personal_columns import CONTACT, IDENTIFYING


class Subjects:
    def __init__(
        self,
        tables: Mapping[str, Evidence],
        links: Mapping[str, Sequence[Link]],
        histories: Container[str],
    ) -> None:
        self._tables, self._links = tables, links
        self.personal = {name: self._personal(name) for name in tables}
        self._details: dict[str, set[str]] = defaultdict(set)
        """For each table, those that exist to hold its rows' addresses, numbers or names."""
        for name in tables:
            for link in filter(_is_owner, links[name]) if self._has_details(name) else ():
                self._details[link.table].add(name)
        keyed = [
            name for name, table in tables.items() if table.key.columns and name not in histories
        ]
        self.reasons = {name: why for name in keyed if (why := self._plainly(name))}
        self.reasons |= {
            name: "Only its columns suggest that its rows are people. If not, remove that rule."
            for name in keyed
            if name not in self.reasons and self._holds(name, IDENTIFYING)
            if not self._is_explained(name)
        }

    def role(self, name: str) -> Role | None:
        """A table that is found only by those around it is the ERP's list of who it deals with."""
        is_hub = name in self.reasons and name in self._details
        return role_of(self._tables[name].table.name) or ("customer" if is_hub else None)

    def is_doubtful(self, name: str) -> bool:
        return name in self.reasons and not self.role(name)

    def is_detail(self, name: str) -> bool:
        return any(name in self._details.get(link.table, ()) for link in self._links[name])

    def names(self) -> dict[str, str]:
        """The subject's name, such as `customer`, for each table of people."""
        found = {}
        for name in self.reasons:
            table = self._tables[name]
            is_code = any(map(str.isdigit, words(table.table.name))) and not is_of_people(table)
            is_prefixed = is_of_people(table) or may_be_of_people(table)
            found[name] = (last_word if is_prefixed else noun)(table.table.name)
            found[name] = name.lower() if is_code else found[name]
        uses = Counter(found.values())
        return {name: word if uses[word] == 1 else name for name, word in found.items()}

    def _personal(self, name: str) -> dict[str, PersonalColumn]:
        """A column that refers to an address holds none."""
        table = self._tables[name]
        ids = {column for key in table.foreign_keys for column in key.columns}
        ids |= {column for link in self._links[name] for column in link.by}
        return {n: found for n, found in table.personal.items() if n not in ids}

    def _holds(self, name: str, kinds: Sequence[str]) -> bool:
        return any(column.holds in kinds for column in self.personal[name].values())

    def _has_details(self, name: str) -> bool:
        """An order has an address too, but it has amounts beside it."""
        table = self._tables[name]
        found = [c for c in self.personal[name].values() if c.is_certain and c.holds in CONTACT]
        return (
            bool(found) and "number" not in table.columns.values() and not role_of(table.table.name)
        )

    def _plainly(self, name: str) -> str | None:
        table, details = self._tables[name], sorted(self._details.get(name, ()))
        has_name = self._holds(name, (ANY_NAME, *IDENTIFYING))
        has_own = has_name or any(column.is_certain for column in self.personal[name].values())
        around = f"its rows have their details in {', '.join(details)}"
        if is_of_people(table) and (has_own or details):
            return f"It is named for people, and {around if details else 'has personal columns'}."
        is_hub = has_name and len(details) >= 2 - may_be_of_people(table)
        if is_hub and not role_of(table.table.name) and not any(map(_is_owner, self._links[name])):
            return f"It has names, and {around}."
        return None

    def _is_explained(self, name: str) -> bool:
        """Whether its personal columns are an organisation's, or of another table's people."""
        near = self._links[name]
        reached = {link.table for step in near for link in (step, *self._links[step.table])}
        is_about = any(_is_owner(link) for link in near if link.table in self.reasons)
        is_customers = any(self.role(table) == "customer" for table in reached & {*self.reasons})
        return is_about or is_customers or self.role(name) == "organisation"


def _is_owner(link: Link) -> bool:
    return link.is_in_key or (link.is_plain and link.is_named_after)
