"""The values that identify the people of one request. They are only ever in memory."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.masks import among, to_mask
from coexist_platform.erasure.stored_rows import current_rows, past_rows
from coexist_platform.privacy.identifiers import Identifier, Identifiers
from coexist_platform.privacy.matching import SubjectMatcher, matched_rows
from coexist_platform.table.stored import StoredTable

_COMMON = 1000
"""A value that more rows of other people have, as a shop's own address, identifies nobody."""


class Values:
    def __init__(self) -> None:
        self.people: dict[str, set[int]] = defaultdict(set)
        """For each phrase, the people that it identifies."""
        self.certain: set[str] = set()
        """The others may be somebody else's."""
        self.sources: set[tuple[str, str]] = set()
        """The tables and columns that they were found in."""

    def add(self, person: int, phrases: Iterable[str], *, is_certain: bool = True) -> None:
        for phrase in phrases:
            self.people[phrase].add(person)
            self.certain.update([phrase] if is_certain else ())

    def take_from(self, store: StoredTable, matcher: SubjectMatcher) -> None:
        """From every version of the people's rows, since an old address may be mentioned too."""
        sources = {
            rule.link: Identifiers(matcher, rule)
            for rule in matcher.rules
            if matcher.listed.erasures_of(rule.subject)
        }
        if not (columns := [column for one in sources.values() for column in one.columns]):
            return
        names, seen = list({column.name for column in columns}), set()
        columns = list(dict.fromkeys([*matcher.needed_columns, *columns]))
        found, doubtful = set[tuple[int, Identifier]](), set[Identifier]()
        past = (one.rows for one in past_rows(store, matcher, columns))
        for rows in chain(current_rows(store, matcher, columns), past):
            matches = matcher.on(rows)
            theirs = matched_rows(rows.select(names), matches)
            for match, row in zip(matches, theirs.to_pylist(), strict=True):
                if (version := (match.erasure, match.link, *row.values())) not in seen:
                    seen.add(version)
                    source = sources[match.link]
                    its = set(source.of(row))
                    found |= {(match.erasure, one) for one in its}
                    doubtful.update(() if source.rule.is_own_record else its)
        common = _common(store, matcher, doubtful)
        for person, identifier in found:
            if identifier not in common:
                self.add(person, identifier.phrases, is_certain=identifier.is_certain)
                self.sources |= {(store.name, name) for name in identifier.columns}


def _common(store: StoredTable, matcher: SubjectMatcher, found: set[Identifier]) -> set[Identifier]:
    if not found or matcher.checkpoint.rows <= _COMMON:
        return set()
    names, counts = {one.columns[0] for one in found}, Counter[tuple[str, str]]()
    written = pa.array([one.written for one in found])
    columns = [
        c for c in matcher.checkpoint.columns if c in matcher.needed_columns or c.name in names
    ]
    for rows in store.scan(matcher.checkpoint.but(columns=tuple(columns))):
        is_theirs = among(len(rows), (match.row for match in matcher.on(rows)))
        for name in names:
            texts = rows[name].cast(pa.string())
            same = texts.filter(to_mask(pc.is_in(texts, written)) & ~is_theirs).value_counts()
            counts.update({(name, one["values"]): one["counts"] for one in same.to_pylist()})
    return {one for one in found if counts[one.columns[0], one.written] > _COMMON}
