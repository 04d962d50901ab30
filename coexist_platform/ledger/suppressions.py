"""The suppression list: keyed hashes of erased people's ids, and of their rows' keys."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from copy import deepcopy
from threading import Lock
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from coexist_platform.ledger.database import Database
from coexist_platform.ledger.erasure_key import ErasureKey
from coexist_platform.ledger.schema import erasures, suppressions

Digested = tuple[int, str, bytes]
MENTION = "mention:"
"""How the scopes of mentions start."""
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_DIGESTED = ("erasure", "scope", "digest")


class SuppressedKey(NamedTuple):
    scope: str
    """Namespaces the text by subject id or table key, so that equal values do not collide."""
    text: str
    erasure: int


class SuppressionList:
    """All or part of the suppression list, in memory."""

    def __init__(self, key: ErasureKey, subjects: Mapping[int, str]) -> None:
        self.subjects = dict(subjects)
        """Each erasure's subject."""
        self.scopes: dict[str, set[int]] = {}
        """For each scope, the erasures with entries in it."""
        self.key = key
        self.matches = 0
        """The number of `find` calls that have matched anything."""
        self.absent_from: dict[Hashable, Any] = {}
        """A cache of the files searched without a match. Cleared by a new id or key."""
        self.unmentioned: set[Hashable] = set()
        """The files in which the search for the people's values found no mention."""
        self._value_sets: dict[tuple[str, pa.DataType], tuple[int, pa.Array]] = {}
        self._unseen: dict[str, dict[bytes, set[int]]] = defaultdict(dict)
        self._seen: dict[str, dict[str, set[int]]] = defaultdict(dict)
        self._lock = Lock()

    def erasures_of(self, subject: str) -> set[int]:
        return {erasure for erasure, its in self.subjects.items() if its == subject}

    def add_digest(self, scope: str, digest: bytes, erasure: int) -> None:
        self.absent_from = {}
        self._unseen[scope].setdefault(digest, set()).add(erasure)
        self.scopes.setdefault(scope, set()).add(erasure)

    def add(self, entries: Iterable[SuppressedKey]) -> None:
        with self._lock:
            for scope, text, erasure in entries:
                if text not in self._seen[scope] and scope.startswith(("id:", "key:")):
                    self.absent_from = {}
                erasures = self._seen[scope].setdefault(text, set())
                if unseen := self._unseen[scope]:
                    erasures |= unseen.pop(self.key.digests(scope, [text])[0], set())
                erasures.add(erasure)
                self.scopes.setdefault(scope, set()).add(erasure)

    def drop(self, prefix: str) -> None:
        """Forgets the scopes that start so."""
        with self._lock:
            for scope in [scope for scope in self.scopes if scope.startswith(prefix)]:
                del self.scopes[scope]
                self._seen.pop(scope, None), self._unseen.pop(scope, None)
            self._value_sets = {}

    def size(self, prefix: str) -> int:
        """The number of texts in the scopes that start so."""
        with self._lock:
            scopes = (scope for scope in self.scopes if scope.startswith(prefix))
            return sum(len(self._seen[scope]) + len(self._unseen[scope]) for scope in scopes)

    def erasures_by_digest(self) -> dict[bytes, set[int]]:
        with self._lock:
            found = {d: its for digests in self._unseen.values() for d, its in digests.items()}
            for scope, texts in self._seen.items():
                found |= zip(self.key.digests(scope, texts), texts.values(), strict=True)
        return found

    def extended(self, entries: Iterable[SuppressedKey]) -> "SuppressionList":
        """A copy with these entries added, since this list may be shared."""
        other = SuppressionList(self.key, self.subjects)
        with self._lock:
            other.scopes, other._unseen, other._seen = deepcopy(
                (self.scopes, self._unseen, self._seen)
            )
        other.add(entries)
        return other

    def fingerprint(self) -> str:
        """A keyed hash that is equal for lists with the same entries."""
        hashed = sorted(self.erasures_by_digest())
        return self.key.seal(repr([hashed, sorted(self.subjects.items())]))

    def take_notes_from(self, other: "SuppressionList") -> None:
        """Reuses the other list's `absent_from` cache, if that list is a superset of this."""
        is_within = all(texts.keys() <= other._seen[s].keys() for s, texts in self._seen.items())
        if is_within and not any(self._unseen.values()):
            self.absent_from, self.unmentioned = dict(other.absent_from), set(other.unmentioned)

    def find(self, scope: str, texts: pa.Array | pa.ChunkedArray) -> dict[int, set[int]]:
        """The position of each listed text, with the erasures that list it. Takes numbers too."""
        with self._lock:
            seen, unseen = self._seen[scope], self._unseen[scope]
            # Hashing is slow, and stops once every digest has been matched to its text.
            if unseen:
                distinct = pc.unique(texts).drop_null().cast(pa.string()).to_pylist()
                for text, digest in zip(distinct, self.key.digests(scope, distinct), strict=True):
                    if digest in unseen:
                        seen.setdefault(text, set()).update(unseen.pop(digest))
            if not seen or not len(texts):
                return {}
            listed = self._value_set(scope, texts.type)
        is_listed = pc.equal(texts, listed[0]) if len(listed) == 1 else pc.is_in(texts, listed)
        positions = pc.indices_nonzero(is_listed)
        found = zip(positions.to_pylist(), texts.take(positions).to_pylist(), strict=True)
        with self._lock:
            self.matches += bool(len(positions))
            return {position: set(seen[str(text)]) for position, text in found}

    def _value_set(self, scope: str, type_: pa.DataType) -> pa.Array:
        seen = self._seen[scope]
        size, values = self._value_sets.get((scope, type_), (0, None))
        if size != len(seen):
            values = pa.array(list(seen), pa.string())
            if pa.types.is_integer(type_):
                limit = 2 ** (type_.bit_width - 1)
                numbers = (int(text) for text in seen if _WHOLE_NUMBER.fullmatch(text))
                values = pa.array([n for n in numbers if -limit <= n < limit], type_)
            self._value_sets[scope, type_] = len(seen), values
        return values


class Suppressions:
    def __init__(self, database: Database, key: ErasureKey) -> None:
        self._database = database
        self._key = key
        self._whole: tuple[object, SuppressionList] | None = None

    def whole(self) -> SuppressionList:
        """The whole list, cached until it changes."""
        stamp = sa.select(sa.func.count(), sa.func.max(suppressions.c.id))
        with self._database.transaction() as connection:
            now, kept = tuple(connection.execute(stamp).one()), self._whole
            if kept is None or kept[0] != now:
                kept = self._whole = now, self._load(connection, sa.true())
        return kept[1]

    def of(self, numbers: Collection[int]) -> SuppressionList:
        with self._database.transaction() as connection:
            return self._load(connection, erasures.c.id.in_(literals(numbers)))

    def dump(self, prefix: str = "") -> list[Digested]:
        """The entries in the scopes that start so. It needs no key."""
        query = sa.select(*(suppressions.c[name] for name in _DIGESTED)).where(_starts_with(prefix))
        with self._database.transaction() as connection:
            return [(n, s, d) for n, s, d in connection.execute(query.order_by(suppressions.c.id))]

    def entries_of(self, numbers: Collection[int]) -> set[Digested]:
        with self._database.transaction() as connection:
            return _entries_of(connection, numbers)

    def add(self, entries: Iterable[SuppressedKey]) -> set[int]:
        """Returns the erasures that gained entries. Entries of lifted erasures are ignored."""
        with self._database.transaction() as connection:
            standing = set(connection.scalars(sa.select(suppressions.c.erasure).distinct()))
            return add_digests(
                connection, digested(self._key, (e for e in entries if e.erasure in standing))
            )

    def replace(
        self, prefix: str, numbers: Collection[int], entries: Iterable[SuppressedKey]
    ) -> None:
        """Makes these the erasures' only entries in the scopes that start so."""
        columns, wanted = suppressions.c, digested(self._key, entries)
        theirs = columns.erasure.in_(literals(numbers)) & _starts_with(prefix)
        with self._database.transaction() as connection:
            rows = connection.execute(suppressions.select().where(theirs))
            stale = [row.id for row in rows if (row.erasure, row.scope, row.digest) not in wanted]
            connection.execute(suppressions.delete().where(columns.id.in_(literals(stale))))
            add_digests(connection, wanted)

    def remove(self, entries: Iterable[SuppressedKey]) -> None:
        with self._database.transaction() as connection:
            for entry in digested(self._key, entries):
                row = dict(zip(_DIGESTED, entry, strict=True))
                connection.execute(suppressions.delete().filter_by(**row))

    def _load(self, connection: sa.Connection, where: sa.ColumnElement[bool]) -> SuppressionList:
        query = sa.select(suppressions, erasures.c.subject, erasures.c.key_check).where(where)
        rows = connection.execute(query.join(erasures, erasures.c.id == suppressions.c.erasure))
        loaded, checks = SuppressionList(self._key, {}), set()
        for row in rows:
            loaded.subjects[row.erasure] = row.subject
            loaded.add_digest(row.scope, row.digest, row.erasure)
            checks.add(row.key_check)
        self._key.require(checks)
        return loaded


def digested(key: ErasureKey, entries: Iterable[SuppressedKey]) -> set[Digested]:
    return {(e.erasure, e.scope, key.digests(e.scope, [e.text])[0]) for e in entries}


def add_digests(connection: sa.Connection, entries: set[Digested]) -> set[int]:
    if new := entries - _entries_of(connection, {erasure for erasure, _, _ in entries}):
        rows = [dict(zip(_DIGESTED, entry, strict=True)) for entry in new]
        connection.execute(suppressions.insert(), rows)
    return {erasure for erasure, _, _ in new}


def _entries_of(connection: sa.Connection, numbers: Collection[int]) -> set[Digested]:
    query = sa.select(*(suppressions.c[name] for name in _DIGESTED))
    theirs = suppressions.c.erasure.in_(literals(numbers))
    return {(n, scope, digest) for n, scope, digest in connection.execute(query.where(theirs))}


def _starts_with(prefix: str) -> sa.ColumnElement[bool]:
    """SQLite's LIKE would ignore the case."""
    return sa.func.substr(suppressions.c.scope, 1, len(prefix)) == prefix


def literals(numbers: Collection[int]) -> sa.BindParameter[Any]:
    """Inlines the numbers, since a statement's parameter count is limited."""
    return sa.bindparam(None, list(numbers), sa.Integer, expanding=True, literal_execute=True)
