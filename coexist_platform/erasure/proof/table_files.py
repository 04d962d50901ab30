"""Searches every file in a table's folders, including any unknown to Hudi and the journal."""

from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq

from coexist_platform.core.errors import Outage
from coexist_platform.core.masks import chosen_rows
from coexist_platform.core.receipt import PlaceKind
from coexist_platform.erasure.history import rows_of, staying
from coexist_platform.erasure.journal_matches import JournalMatches, judge_file
from coexist_platform.erasure.proof.bookkeeping import is_bookkeeping, view_holds_values
from coexist_platform.erasure.proof.collector import Collector
from coexist_platform.erasure.proof.data_files import search_log, search_parquet
from coexist_platform.erasure.proof.findings import Doubt, Notice, Place
from coexist_platform.erasure.proof.metadata_table import search_index_file
from coexist_platform.erasure.search_cache import note_for
from coexist_platform.io.durability import sync_tree
from coexist_platform.io.locations import (
    Location,
    is_there,
    open_parquet,
    stamp_of,
    walk,
    within,
)
from coexist_platform.table.history import FOLDER, is_delete, is_history, versions_in
from coexist_platform.table.hudi.file_groups import VIEW_FOLDERS
from coexist_platform.table.journal.files import IMAGES, JournalFile, is_journal
from coexist_platform.table.stored import StoredTable

_UNDECODED = "This file cannot be decoded. Move it away, or mend it."
_STATISTICS = "This view has statistics, which may be the person's values."
_KINDS: dict[str, PlaceKind] = {".parquet": "base_files", ".cdc": "change_files"}
_TRIES = 3
_WITH_ROWS = ("base_files", "log_blocks", "journal", "history")


class TableSearch:
    def __init__(self, store: StoredTable, collector: Collector) -> None:
        self._store = store
        self._collector = collector
        self._done: dict[Location, Hashable] = {}
        self._doubts: dict[Location, Doubt] = {}

    def run(self) -> None:
        """Searches without locks first, then under the table locks for files added meanwhile."""
        locks = self._store.locks
        self._search_new_files()
        for _ in range(_TRIES):
            with locks.holding("writing"), locks.holding("tidying"):
                was_serviced = locks.is_held("servicing")
                self._search_new_files()
            if not (self._doubts and was_serviced):
                break
            with locks.holding("servicing"):
                pass  # A compaction's file cannot be decoded until it is whole.
        for folder in (folder for folder in self._store.folders if isinstance(folder, Path)):
            sync_tree(folder, folders_only=True)  # Or a power cut could bring a removed file back.
        self._collector.finish()
        self._collector.findings.doubts += self._doubts.values()

    def search_one(self, place: Place) -> None:
        """Searches one data file, only to record in `absent_from` that it has no match."""
        with suppress(Exception):  # The full search will reach this file and report it.
            self._search_unless_absent(place, (place.path.name,))

    def _search_new_files(self) -> None:
        table, self._doubts = self._store.table, {}
        listed = [(path, folder) for folder in self._store.folders for path in walk(folder)]
        view = self._store.files()
        slices = (*view.current.values(), *view.superseded)
        known = {file.path for file in (*view.cdc_files, *(f for s in slices for f in s.files))}
        for path, folder in listed:
            place = Place(table.name, self._kind(path, folder, known), path)
            try:
                if self._done.get(path) != (stamp := stamp_of(path)):
                    self._search_unless_absent(place, within(folder, path).parts)
                    if path not in self._doubts:
                        self._done[path] = stamp
            except Outage:  # A storage outage does not mean that the file is damaged.
                if is_there(path):
                    raise
            except Exception:  # Damage surfaces as nearly any type, and the text may quote a row.
                if is_there(path):
                    self._doubts[path] = Doubt(place, _UNDECODED)

    def _kind(self, path: Location, folder: Location, known: set[Location]) -> PlaceKind:
        parts = within(folder, path).parts
        if folder == self._store.journal.folder:
            return "history" if parts[0] == FOLDER else "journal"
        if folder == self._store.table.work_folder:
            return "other" if path.suffix in (".lock", ".json") and not parts[1:] else "leftovers"
        if path in known:
            return _KINDS.get(path.suffix, "log_blocks")
        if parts[0] in VIEW_FOLDERS.values():
            return "views"
        if parts[0] == ".hoodie":
            return "metadata_table" if parts[1] == "metadata" else "timeline"
        return "other" if path.name.endswith(("_partition_metadata", ".crc")) else "leftovers"

    def _search_unless_absent(self, place: Place, parts: tuple[str, ...]) -> None:
        matcher, searched = self._collector.matcher, self._collector.findings.searched
        note, matches = note_for(matcher, place.path), matcher.listed.matches
        if place.kind in _WITH_ROWS and note in matcher.listed.absent_from:
            searched |= {place._replace(kind=kind) for kind in matcher.listed.absent_from[note]}
            return
        self._search(place, parts)
        if place.kind in _WITH_ROWS and matcher.listed.matches == matches:
            within = {place, place._replace(kind="footers"), place._replace(kind="delete_blocks")}
            matcher.listed.absent_from[note] = [part.kind for part in within & searched]

    def _search(self, place: Place, parts: tuple[str, ...]) -> None:
        collector, path = self._collector.for_file(place.path), place.path
        with path.open("rb") as file:
            start = file.read(6)
        if ".hoodie" not in parts and path.parent.name in VIEW_FOLDERS.values():
            if view_holds_values(path):
                self._doubts[path] = Doubt(place, _STATISTICS)
        elif not start or is_bookkeeping(path):
            pass
        elif ".hoodie/metadata/" in "/".join(parts):
            search_index_file(collector, place)
        elif not start.startswith(b"PAR1"):
            search_log(collector, place)
        elif is_journal(parquet := open_parquet(path)):
            journal = JournalFile(0, 0, path)
            for judged in judge_file(collector.matcher, journal, thorough=collector.is_thorough):
                _search_journal(collector, place, judged)
        elif is_history(parquet):
            self._search_history(collector, place, parquet)
        else:
            search_parquet(collector, place, parquet)
        collector.findings.searched.add(place)

    def _search_history(self, collector: Collector, place: Place, parquet: pq.ParquetFile) -> None:
        """A delete's key may stay for as long as a version with that key does."""
        matcher, numbers = collector.matcher, None
        if matcher.telling_columns and not collector.is_thorough:
            numbers = chosen_rows(versions_in(parquet, matcher.telling_columns), matcher.suspects)
        for rows in versions_in(parquet, matcher.needed_columns, numbers):
            collector.rows(place, rows.filter(~is_delete()))
            its = rows_of(deletes := rows.filter(is_delete()))
            doomed = {(its[one.row], one.erasure) for one in matcher.on(deletes) if one.dooms}
            kept = staying(self._store, matcher, {row for row, _ in doomed})
            for erasure in (erasure for row, erasure in doomed if row not in kept):
                collector.findings.traces[erasure].add(place)


def _search_journal(collector: Collector, place: Place, judged: JournalMatches) -> None:
    matcher, entries = collector.matcher, judged.entries
    for name in IMAGES:
        collector.rows(place, judged.rows[name], judged.on[name])
    collector.lone_keys(place, (key for keys in judged.bare_keys.values() for key in keys))
    for row in judged.notices:
        notice = Notice(place.table, entries["sequence"][row].as_py(), matcher.has_personal_key)
        for key in matcher.on_keys([entries["key"][row].as_py()]):
            collector.findings.notices[key.erasure].add(notice)
    theirs_after = {match[:2] for match in judged.on["after"] if not match.is_mention}
    owned = (match for name in IMAGES for match in judged.on[name] if not match.is_mention)
    for match in sorted(owned, key=lambda match: match.row):
        if match[:2] in theirs_after:
            if collector.passed_on:
                collector.passed_on -= matcher.keys_of(judged.rows["after"], [match])
        elif matcher.passed_on(judged.rows["after"].slice(match.row, 1), match):
            collector.passed_on |= matcher.keys_of(judged.rows["before"], [match])
