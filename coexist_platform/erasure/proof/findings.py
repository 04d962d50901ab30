"""What a search has found."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import NamedTuple

from coexist_platform.core.receipt import PlaceKind, Search
from coexist_platform.io.locations import Location
from coexist_platform.ledger.suppressions import SuppressedKey


class Place(NamedTuple):
    table: str
    """Empty for what belongs to the whole project."""
    kind: PlaceKind
    path: Location


class Doubt(NamedTuple):
    place: Place
    why: str

    def __str__(self) -> str:
        return f"{self.place.path}: {self.why}"


class Notice(NamedTuple):
    """An erasure's key-only delete in the journal, kept for consumers to read."""

    table: str
    sequence: int
    is_personal: bool


class Cell(NamedTuple):
    """Where a person is mentioned, in some version of a row that is not theirs."""

    table: str
    key: str
    column: str
    is_to_be_redacted: bool


@dataclass
class Findings:
    """The results of one search, keyed by erasure number."""

    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    is_thorough: bool = False
    """Whether keys and blanked columns are decoded for every row, not just where one matches."""
    searched: set[Place] = field(default_factory=set)
    traces: dict[int, set[Place]] = field(default_factory=lambda: defaultdict(set))
    doubts: list[Doubt] = field(default_factory=list)
    holds: dict[tuple[int, str], set[tuple[str, date]]] = field(
        default_factory=lambda: defaultdict(set)
    )
    """By erasure and table: the key and last day of each row under legal hold."""
    notices: dict[int, set[Notice]] = field(default_factory=lambda: defaultdict(set))
    mentions: dict[int, set[Cell]] = field(default_factory=lambda: defaultdict(set))
    spellings: set[tuple[int, str]] = field(default_factory=set, repr=False)
    letters: dict[int, str] = field(default_factory=dict)
    """The ids of dead letters with an erased person's data, and their tables."""
    assigned: set[tuple[str, str]] = field(default_factory=set, repr=False)
    """The tables and keys of their rows for which write-back has noted a number."""
    keys: set[SuppressedKey] = field(default_factory=set)
    """The keys of all rows that belonged to an erased person when last seen."""
    tables_passed_over: tuple[str, ...] = ()

    def holds_anything_of(self, erasure: int) -> bool:
        return bool(self.traces[erasure]) or any(n.is_personal for n in self.notices[erasure])

    def places(self, erasures: Iterable[int]) -> set[Place]:
        return {place for erasure in erasures for place in self.traces[erasure]}

    def summary(self, erasure: int) -> Search:
        """Leaves out file names, since a copy may have been named after the person."""
        doubts = (f"{doubt.place.table or 'The project'}: {doubt.why}" for doubt in self.doubts)
        return Search(
            at=self.at,
            files=_by_kind(self.searched),
            found=_by_kind(self.traces[erasure]),
            doubts=tuple(sorted(set(doubts))),
            tables_passed_over=self.tables_passed_over,
        )


def _by_kind(places: Iterable[Place]) -> dict[PlaceKind, int]:
    return dict(sorted(Counter(place.kind for place in places).items()))
