"""Keeps erased people out of a batch, whoever sends them again."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import pyarrow as pa

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.errors import StopReason, TableStopped, accept_command
from coexist_platform.ingest.batch import Change, Override
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.ledger.suppressions import SuppressedKey
from coexist_platform.privacy.matching import Match, SubjectMatcher, blanked
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.events import Op
from coexist_platform.sources.translations import ERASED

LivingRows = Callable[[SubjectMatcher, Collection[str]], dict[str, bool]]
"""Those of some keys that a living person's row has, and whether a module is linked to it."""


@dataclass
class Suppressed:
    """What a batch has shown of erased people."""

    claims: SubjectMatcher | None = None
    keys: set[SuppressedKey] = field(default_factory=set)
    passed_on: set[SuppressedKey] = field(default_factory=set)
    """Listed keys whose rows now name someone else."""
    writes: Counter[int] = field(default_factory=Counter)
    to_look_at: set[int] = field(default_factory=set)
    """Erasures with a held row that has changed, or a record that is set aside."""

    def blank(self, rows: pa.Table) -> pa.Table:
        return blanked(rows, self.claims.on(rows)) if self.claims else rows


@dataclass(frozen=True)
class Suppression:
    project: Project
    spec: TableSpec
    ledger: Ledger

    def in_step(self, checkpoint: Checkpoint, override: Override) -> Checkpoint:
        """A ledger from an older backup would let back the people that it does not know of."""
        if checkpoint.sequence and not checkpoint.erased_through:
            return checkpoint
        known = self.ledger.erasures.last_id() if self._is_concerned(checkpoint) else 0
        if checkpoint.erased_through <= known:
            # A table that starts now has never had them.
            return checkpoint if checkpoint.sequence else checkpoint.but(erased_through=known)
        if override.passes(StopReason.LOST_ERASURES):
            return checkpoint.but(erased_through=known)
        raise lost_erasures(self.spec)

    def mark(
        self, changes: Sequence[Change], pool: RowPool, checkpoint: Checkpoint, stored: LivingRows
    ) -> Suppressed:
        """Under the table's lock, so that no erasure comes between this and the commit."""
        if not (checkpoint.sequence or any(change.after is not None for change in changes)):
            return Suppressed()  # Only the key's columns are known yet.
        if not (changes and (claims := self._claims(checkpoint))):
            return Suppressed()
        befores = _add_before_images(changes, pool, claims)
        moves = _add_old_keys(changes, pool, befores)
        rows, by_row = pool.table({}), defaultdict(list)
        others = _keys_of_others(claims, changes, pool, rows, moves, stored)
        claims, learnt = _following_moves(claims, rows, moves, others)
        outcome = Suppressed(claims)
        for claim in claims.on(rows):
            by_row[claim.row].append(claim)
        known = {key.text for key in claims.listed_keys(rows)}
        for change in changes:
            theirs = by_row.get(change.after if change.after is not None else change.key_row, [])
            was_theirs = befores.get(change.index) in by_row or change.identity in known
            change.is_listed = bool(theirs) or was_theirs
            self._judge(change, theirs, outcome)
        last = {c.identity: c.after for c in changes if c.after is not None and not c.fault}
        theirs = [claim for row in last.values() for claim in by_row.get(row, [])]
        outcome.keys = _without(others, claims.keys_of(rows, theirs), claims) | learnt
        latest = rows.take(pa.array(list(last.values()), pa.int64()))
        outcome.passed_on = claims.listed_keys(latest) - outcome.keys
        return outcome

    def concerns(self, images: Iterable[pa.Table], checkpoint: Checkpoint) -> bool:
        """Whether `mark` would find anything in these rows."""
        if not (claims := self._claims(checkpoint)):
            return False
        return any(claims.on(rows) or claims.listed_keys(rows) for rows in images)

    @contextmanager
    def recording(self, suppressed: Suppressed) -> Iterator[None]:
        """Around the commit. What the source has said of whose rows are whose holds without it."""
        # Rows that depend on a new key may be stored already, so its erasure has work to do.
        woken = self.ledger.suppressions.add(suppressed.keys) if suppressed.keys else set()
        if woken := woken | suppressed.to_look_at:
            self.ledger.erasures.update(woken, due_at=time.time())
        if suppressed.passed_on:
            self._release(suppressed.passed_on)
        yield
        if suppressed.writes:
            self.ledger.erasures.count_suppressed(suppressed.writes)

    def _claims(self, checkpoint: Checkpoint) -> SubjectMatcher | None:
        """None while nobody of the table's subjects is erased."""
        if not (self.spec.personal_data and checkpoint.columns):
            return None
        listed = self.ledger.suppressions.whole()
        is_any = any(map(self.spec.rules_for, set(listed.subjects.values())))
        return SubjectMatcher(self.project, self.spec, checkpoint, listed) if is_any else None

    def _release(self, keys: set[SuppressedKey]) -> None:
        for spec in self.project.tables.values():
            if any(rule.through == self.spec.name for rule in spec.personal_data):
                notice = (
                    f"A row of {self.spec.name} has passed from an erased person to someone else. "
                    f"`coexist resnapshot {spec.name}` brings the rows that were kept out with it."
                )
                self.ledger.notices.add(spec.name, [notice])
        self.ledger.suppressions.remove(keys)

    def _is_concerned(self, checkpoint: Checkpoint) -> bool:
        return bool(self.spec.personal_data or checkpoint.erased_through)

    def _refers_to_erased(self, change: Change) -> bool:
        """By a module's own key, which only the list still knows."""
        links = (name for rule in self.spec.personal_data if not rule.blank for name in rule.by)
        return any(f"`{name}` {ERASED}" in (change.fault or "") for name in links)

    def _judge(self, change: Change, theirs: Sequence[Match], outcome: Suppressed) -> None:
        is_doomed = any(claim.dooms for claim in theirs) or self._refers_to_erased(change)
        # The date of a hold may be the very value that could not be read.
        if is_doomed and not (change.fault and self.spec.legal_hold):
            change.is_suppressed, change.fault = True, None
        outcome.to_look_at |= {c.erasure for c in theirs if change.fault or c.held_until}
        if exposed := {claim.erasure for claim in theirs if claim.is_exposed}:
            change.fingerprint = None  # It would confirm a guess at their values.
            outcome.writes.update(() if change.event.op is Op.DELETE or change.fault else exposed)


def _add_before_images(
    changes: Sequence[Change], pool: RowPool, claims: SubjectMatcher
) -> dict[int, int]:
    """Each update's row in the pool. If that was an erased person's, the table has not got it."""
    updates = {c.index: c.event.before for c in changes if c.after is not None and c.event.before}
    names = {column.name for column in claims.telling_columns}
    slots = pool.add_sent(list(updates.values()), only=names)
    return {index: slot.number for index, slot in zip(updates, slots, strict=True)}


def _add_old_keys(
    changes: Sequence[Change], pool: RowPool, befores: dict[int, int]
) -> dict[int, int]:
    """For each new row, the row in the pool that has the key it had before."""
    moved = {c.after: c.event.old_key for c in changes if c.after is not None and c.event.old_key}
    slots = pool.add_sent(list(moved.values()), only={c.name for c in pool.plan.identity})
    moves = {
        c.after: befores[c.index] for c in changes if c.after is not None and c.index in befores
    }
    moves |= {after: slot.number for after, slot in zip(moved, slots, strict=True)}
    return {
        after: old
        for after, old in moves.items()
        if (pool.keys[after], pool.identities[after]) != (pool.keys[old], pool.identities[old])
    }


def _keys_of_others(
    claims: SubjectMatcher,
    changes: Sequence[Change],
    pool: RowPool,
    rows: pa.Table,
    moves: Mapping[int, int],
    stored: LivingRows,
) -> set[str]:
    """A module that gives an erased row somebody else's number does not erase that person.

    Only its first number links it to a stored row, and only to one that has no link yet.
    """
    if not (theirs := {claim.row for claim in claims.born_theirs(rows)}):
        return set()
    firsts = {
        pool.keys[new] for new, old in moves.items() if claims.has_made_up_key(rows[old:][:1])
    }
    found = stored(claims, {key for row in theirs if (key := pool.keys[row])})
    written = (c.key for c in changes if c.after is not None and c.after not in theirs)
    return {k for k, is_linked in found.items() if is_linked or k not in firsts} | {
        key for key in written if key
    }


def _following_moves(
    claims: SubjectMatcher, rows: pa.Table, moves: Mapping[int, int], others: Container[str]
) -> tuple[SubjectMatcher, set[SuppressedKey]]:
    """A person's row stays theirs when its key changes. Returns the ids that it got."""
    learnt = set[SuppressedKey]()
    while claims.holds_people:
        if claims.spec.source.own_key:
            moved = claims.born_theirs(rows)
        else:
            found = claims.on(rows) if moves else []
            moved = [c._replace(row=new) for c in found for new in moves if moves[new] == c.row]
        if (new := _without(others, claims.ids_of(rows, moved), claims)) <= learnt:
            break
        learnt |= new
        claims = claims.with_list(claims.listed.extended(new))
    return claims, learnt


def _without(
    others: Container[str], listed: set[SuppressedKey], claims: SubjectMatcher
) -> set[SuppressedKey]:
    return {one for one in listed if not (one.text in others and claims.is_new_register_key(one))}


def lost_erasures(spec: TableSpec) -> TableStopped:
    return TableStopped(
        StopReason.LOST_ERASURES,
        f"Table {spec.name}",
        "It has had erasures that the ledger does not know, so those people could come back.",
        "Run `coexist erasures reapply --list FILE` with the latest export. If there is none, "
        f"{accept_command(spec.name)}, and erase them again.",
    )
