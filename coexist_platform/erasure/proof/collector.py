"""Matches the rows and keys decoded from one table's files, and records the findings."""

from collections.abc import Collection, Iterable
from copy import copy

import pyarrow as pa

from coexist_platform.core.names import KEY
from coexist_platform.erasure.proof.findings import Cell, Findings, Place
from coexist_platform.erasure.search_cache import for_file
from coexist_platform.io.locations import Location
from coexist_platform.ledger.erasures import HoldingFile
from coexist_platform.ledger.suppressions import SuppressedKey
from coexist_platform.privacy.matching import Match, SubjectMatcher


class Collector:
    def __init__(
        self, matcher: SubjectMatcher, findings: Findings, earlier: Collection[HoldingFile]
    ) -> None:
        self.matcher = matcher
        self.findings = findings
        self.is_thorough = findings.is_thorough
        self.passed_on: set[SuppressedKey] = set()
        """Keys of rows that were reassigned from the person to someone else."""
        self._earlier = earlier
        self._keys: set[SuppressedKey] = set()
        self._held: set[SuppressedKey] = set()
        self._staying: set[SuppressedKey] = set()
        self._lone_keys: set[tuple[SuppressedKey, Place]] = set()
        self._indexed_values: set[tuple[SuppressedKey, Place, bool]] = set()
        self._statistics: set[tuple[str, Place]] = set()

    def for_file(self, path: Location) -> "Collector":
        """It collects into the same sets."""
        (other := copy(self)).matcher = for_file(self.matcher, path)
        return other

    def rows(self, place: Place, rows: pa.Table, found: list[Match] | None = None) -> list[Match]:
        found = self.matcher.on(rows) if found is None else found
        for match in found:
            key = rows[KEY][match.row].as_py() if KEY in rows.column_names else ""
            if match.is_exposed:
                self.findings.traces[match.erasure].add(place)
            if match.held_until:
                self.findings.holds[match.erasure, place.table].add((key, match.held_until))
            if match.is_mention:
                cell = Cell(place.table, key, match.blank[0], match.is_exposed)
                self.findings.mentions[match.erasure].add(cell)
        if found:
            self.findings.spellings |= self.matcher.spellings(rows, found)
            self._keys |= self.matcher.keys_of(rows, found)
            self._held |= self.matcher.keys_of(rows, [c for c in found if c.held_until])
            self._staying |= self.matcher.keys_of(rows, [c for c in found if not c.dooms])
        return found

    def lone_keys(self, place: Place, keys: Iterable[SuppressedKey]) -> None:
        """Records keys found without a row, for `finish`: a held or blanked row's may stay."""
        self._lone_keys |= {(key, place) for key in keys if self.matcher.deletes_for(key.erasure)}

    def indexed_value(self, place: Place, key: SuppressedKey, *, may_stay: bool) -> None:
        """Records a value found in an index. `may_stay` if blanking the row keeps the value."""
        self._indexed_values.add((key, place, may_stay))

    def statistics_of(self, place: Place, file_name: str) -> None:
        """Records a file's min/max statistics, a finding if the person was in that file."""
        self._statistics.add((file_name, place))

    def finish(self) -> None:
        traces, table = self.findings.traces, self.matcher.spec.name
        for key, place in self._lone_keys:
            if key not in self._staying:
                traces[key.erasure].add(place)
        for key, place, may_stay in self._indexed_values:
            if key not in (self._staying if may_stay else self._held):
                traces[key.erasure].add(place)
        for erasure in self.matcher.listed.subjects if self._statistics else ():
            names = {p.path.name for p in traces[erasure] if p.table == table}
            names |= {f.path.rpartition("/")[2] for f in self._earlier if f.erasure == erasure}
            traces[erasure] |= {place for name, place in self._statistics if name in names}
        self.findings.keys |= self._keys - self.passed_on
