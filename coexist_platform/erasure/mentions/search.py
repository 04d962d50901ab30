"""Decodes the text of every table, and lists the cells that mention the people."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.errors import CoexistError, Outage, UsageError
from coexist_platform.core.masks import Numbers, to_mask
from coexist_platform.core.names import KEY
from coexist_platform.core.receipt import MentionSearch
from coexist_platform.erasure.access.files import EXPORTS, saved_exports
from coexist_platform.erasure.mentions.prefilter import Prefilter, has_text
from coexist_platform.erasure.mentions.unstored import Unstored
from coexist_platform.erasure.mentions.values import Values
from coexist_platform.erasure.search_cache import version_of
from coexist_platform.erasure.stored_rows import Choice, RowFile, path_of, row_files, rows_in
from coexist_platform.erasure.subjects import matcher_for
from coexist_platform.io.threads import side_by_side
from coexist_platform.ledger.suppressions import SuppressedKey, SuppressionList
from coexist_platform.privacy.identifiers import Identifiers
from coexist_platform.privacy.matching import Match, SubjectMatcher
from coexist_platform.privacy.mentions import SHARED_VALUES, VALUES, cell_scope, cell_texts
from coexist_platform.privacy.rules import Rule
from coexist_platform.table.stored import StoredTable


@dataclass
class Mentioned:
    """What the search has found. People are numbered as in the suppression list."""

    values: Values
    cells: set[SuppressedKey] = field(default_factory=set, repr=False)
    phrases: set[tuple[int, str]] = field(default_factory=set, repr=False)
    shared: set[str] = field(default_factory=set, repr=False)
    of_others: set[tuple[int, str, str]] = field(default_factory=set, repr=False)
    """Person, `table.column` and key, where the value is another person's own."""
    unmentioned: set[Hashable] = field(default_factory=set)
    waiting: dict[str, list[pa.Table]] = field(
        default_factory=lambda: defaultdict(list), repr=False
    )
    """For each table, the rows with mentions that it has yet to take from Kafka."""
    unread: list[str] = field(default_factory=list)

    @property
    def entries(self) -> set[SuppressedKey]:
        theirs_alone = self.values.certain - self.shared
        return self.cells | {
            SuppressedKey(VALUES if phrase in theirs_alone else SHARED_VALUES, phrase, person)
            for person, phrase in self.phrases
        }

    def summaries(self, people: range) -> dict[int, MentionSearch]:
        known = {person for its in self.values.people.values() for person in its}
        others: dict[int, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        for person, column, _ in sorted(self.of_others):
            others[person][column] += 1
        return {
            n: MentionSearch(
                had_values=n in known, of_others=dict(others[n]), unread=tuple(self.unread)
            )
            for n in people
        }


def search_mentions(ctx: Context, values: Values, listed: SuppressionList) -> Mentioned:
    mentioned = Mentioned(values)
    if not values.people:
        return mentioned
    prefilter = Prefilter(values.people)
    mentioned.unread += ctx.project.broken
    unstored = Unstored(ctx)
    for spec in ctx.project.tables.values():
        try:
            matcher = matcher_for(store := ctx.store(spec), listed)
            if matcher:
                is_whole = _TableSearch(matcher, prefilter, mentioned).run(store, unstored)
            else:
                is_whole = not unstored.has_records(spec)
        except (UsageError, Outage):
            raise  # These are soon put right, and once the values are gone it is too late.
        except (CoexistError, OSError, ValueError, pa.ArrowException):  # Its own checks say why.
            is_whole = False
        mentioned.unread += [] if is_whole else [spec.name]
    for name, text in saved_exports(ctx.project):
        if len(prefilter.rows(pa.chunked_array([[text]]))):
            people = {n for phrase in prefilter.phrases_in(text) for n in values.people[phrase]}
            mentioned.cells |= {SuppressedKey(EXPORTS, name, person) for person in people}
    return mentioned


class _TableSearch:
    def __init__(self, matcher: SubjectMatcher, prefilter: Prefilter, mentioned: Mentioned) -> None:
        self._matcher, self._prefilter, self._mentioned = matcher, prefilter, mentioned
        self._table = matcher.spec.name
        self._texts = [column for column in matcher.checkpoint.columns if has_text(column.type)]
        self._sources = [Identifiers(matcher, rule) for rule in matcher.rules]

    def run(self, store: StoredTable, unstored: Unstored) -> bool:
        """Returns whether all could be read. Kafka comes first, since ingest moves rows on."""
        if not self._texts:
            return True
        spec, checkpoint = self._matcher.spec, self._matcher.checkpoint
        waiting = [self._chosen(rows) for rows in unstored.waiting(spec, checkpoint)]
        letters = [self._chosen(rows) for rows in unstored.dead_letters(spec, checkpoint)]
        self._mentioned.waiting[spec.name] += (r for r in waiting if r and self._note(r))
        for rows in filter(None, letters):
            self._note(rows)
        self._search_files(store)
        return all(rows is not None for rows in (*waiting, *letters))

    def _chosen(self, rows: pa.Table | None) -> pa.Table | None:
        return None if rows is None else rows.take(self._choose(rows))

    def _search_files(self, store: StoredTable) -> None:
        numbers = (column for source in self._sources for column in source.columns)
        wanted = list(dict.fromkeys([*self._matcher.needed_columns, *self._texts, *numbers]))
        read = partial(_read, Choice(self._texts, self._choose, wanted))
        done = set[RowFile]()
        # Maintenance may move rows to new files meanwhile.
        while files := [file for file in row_files(store) if file not in done]:
            done.update(files)
            for version, pieces in filter(None, side_by_side(read, files)):
                if not sum(map(self._note, pieces)):
                    self._mentioned.unmentioned.add(version)
        with (
            store.locks.holding("writing")
            if self._matcher.checkpoint.conflicts.open
            else nullcontext()
        ):
            conflicts = store.conflicts.read(store.checkpoint(), self._matcher.checkpoint.columns)
        self._note(conflicts.take(self._choose(conflicts)))

    def _choose(self, rows: pa.Table) -> Numbers:
        cells = [rows[column.name] for column in self._texts]
        # A namesake may have their name in two columns.
        for names in {source.split_name for source in self._sources if source.split_name}:
            cells.append(pc.binary_join_element_wise(*(rows[name] for name in names), " "))
        return np.unique(np.concatenate(list(map(self._prefilter.rows, cells))))

    def _note(self, rows: pa.Table) -> int:
        """Returns the number of mentions."""
        matches, mentioned, cells = defaultdict(list), self._mentioned, []
        for match in self._matcher.on(rows):
            matches[match.row].append(match)
        names = {c.name for its in (self._texts, *(s.columns for s in self._sources)) for c in its}
        owners = [(one, _naming_somebody(one.rule, rows)) for one in self._sources]
        for n, row in enumerate(rows.select([KEY, *names]).to_pylist()):
            if any(match.dooms for match in matches[n]):
                continue
            sources = [source for source, named in owners if n in named]
            for person, column, phrase in self._in_row(row, matches[n], sources):
                text = cell_texts(rows[column.name].slice(n, 1), column)[0].as_py()
                scope = cell_scope(self._table, column.name, "text")
                mentioned.cells.add(SuppressedKey(scope, text, person))
                mentioned.phrases.add((person, phrase))
                cells.append((n, person, column.name))
        mentioned.cells |= self._matcher.mentions.keys_of(rows, cells)
        return len(cells)

    def _in_row(
        self, row: dict[str, Any], matches: list[Match], sources: list[Identifiers]
    ) -> Iterator[tuple[int, Column, str]]:
        """Another person's own name or number is no mention, and makes the value a shared one."""
        mentioned, people = self._mentioned, self._mentioned.values.people

        def strangers(phrase: str, column: str) -> set[int]:
            return people[phrase] - {c.erasure for c in matches if self._matcher.takes(c, column)}

        owned = set()
        for name, phrase in self._own_values(row, sources):
            for person in strangers(phrase, name):
                owned.add(name)
                mentioned.shared.add(phrase)
                mentioned.of_others.add((person, f"{self._table}.{name}", row[KEY]))
        for column in (column for column in self._texts if column.name not in owned):
            for phrase in self._prefilter.phrases_in(row[column.name]):
                yield from ((person, column, phrase) for person in strangers(phrase, column.name))

    def _own_values(
        self, cells: dict[str, Any], sources: list[Identifiers]
    ) -> Iterator[tuple[str, str]]:
        """The people's phrases among the values that identify whoever has this row."""
        found_in = self._mentioned.values.sources
        for source in sources:
            for identifier in source.of(cells):
                column = identifier.columns[-1]
                if source.rule.is_own_record or (self._table, column) in found_in:
                    phrases = self._prefilter.phrases_in(identifier.written)
                    yield from ((column, phrase) for phrase in phrases)


def _naming_somebody(rule: Rule, rows: pa.Table) -> set[int]:
    """A guest's order is nobody's, so the address in it is not somebody else's own."""
    return {int(n) for its in rule.named_in(rows) for n in its.rows[to_mask(its.ids.is_valid())]}


def _read(choice: Choice, file: RowFile) -> tuple[Hashable, list[pa.Table]] | None:
    try:
        return version_of(path_of(file)), [found.rows for found in rows_in(file, choice)]
    except FileNotFoundError:
        return None
