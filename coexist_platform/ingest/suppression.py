"""Keeps erased people out of a batch, whoever sends them again."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.errors import StopReason
from coexist_platform.core.masks import NO_ROW, Numbers, codes, differ, is_last, to_mask
from coexist_platform.ingest.batch import Change, Override, each, with_edits
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.ledger.suppressions import SuppressedKey
from coexist_platform.privacy.matching import Match, SubjectMatcher, blanked, is_concerned
from coexist_platform.privacy.mentions import mentioning_tables, table_prefix
from coexist_platform.privacy.rules import lost_erasures
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import ChangeBatch, Op
from coexist_platform.sources.translations import ERASED

LivingRows = Callable[[SubjectMatcher, Collection[str]], dict[str, bool]]
"""Those of some keys that a living person's row has, and whether a module is linked to it."""


@dataclass
class Suppressed:
    """The erased people's keys and writes that a batch contains."""

    matcher: SubjectMatcher | None = None
    keys: set[SuppressedKey] = field(default_factory=set)
    passed_on: set[SuppressedKey] = field(default_factory=set)
    """Listed keys whose rows now name someone else."""
    writes: Counter[int] = field(default_factory=Counter)
    to_look_at: set[int] = field(default_factory=set)
    """Erasures with a held row or an outstanding mention that has changed, or a dead letter."""
    has_late_holds: bool = False
    """Whether a row that was kept out is held now, as when a draft invoice gets its date."""

    def blank(self, rows: pa.Table) -> pa.Table:
        return blanked(rows, self.matcher.on(rows)) if self.matcher else rows


@dataclass(frozen=True)
class Suppression:
    project: Project
    spec: TableSpec
    ledger: Ledger

    def require_ledger_current(self, checkpoint: Checkpoint, override: Override) -> Checkpoint:
        """A ledger restored from an older backup would let later erased people back in."""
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
        self, changes: ChangeBatch, pool: RowPool, checkpoint: Checkpoint, stored: LivingRows
    ) -> tuple[ChangeBatch, Suppressed]:
        """Under the table's lock, so that no erasure comes between this and the commit."""
        nobody, afters = np.zeros(len(changes), np.bool_), changes.numbers("after", NO_ROW)
        changes, has_after = changes.but(is_listed=nobody, is_suppressed=nobody), afters != NO_ROW
        # Until a row has come, only the key's columns are known.
        is_known = checkpoint.sequence or has_after.any()
        if not (is_known and len(changes) and (matcher := self._matcher(checkpoint))):
            return changes, Suppressed()
        # If an update's old row was an erased person's, the table has not got it.
        befores = pool.add_images(
            changes, "before", has_after, {c.name for c in matcher.telling_columns}
        )
        moves = _moves(changes, pool, afters, befores)
        rows, by_row = pool.table(), defaultdict(list)
        others = _keys_of_others(matcher, afters[has_after], pool, rows, moves, stored)
        matcher, learnt = _following_moves(matcher, rows, moves, others)
        outcome = Suppressed(matcher)
        for match in matcher.on(rows):
            by_row[match.row].append(match)

        own = np.where(has_after, afters, changes.numbers("key_row", NO_ROW))
        known = pa.array([key.text for key in matcher.listed_keys(rows)], pa.string())
        is_listed = np.isin(own, list(by_row)) | np.isin(befores, list(by_row))
        is_listed |= to_mask(pc.is_in(changes["identity"], known))
        for change in (judged := each(changes, is_listed | changes.has("fault"))):
            self._judge(change, by_row.get(own[change.number], []), outcome)
        changes = with_edits(
            changes.but(is_listed=is_listed), judged, "fault", "fingerprint", "is_suppressed"
        )

        is_written = has_after & ~changes.has("fault")
        last = afters[is_written][is_last(codes(changes["identity"].filter(is_written)))]
        theirs = [match for row in last[np.isin(last, list(by_row))] for match in by_row[row]]
        outcome.keys = _without(others, matcher.keys_of(rows, theirs), matcher) | learnt
        outcome.passed_on = (
            matcher.listed_keys(rows.take(last)) if len(known) else set()
        ) - outcome.keys
        _note_holds(outcome, matcher, rows, theirs, [c for its in by_row.values() for c in its])
        return changes, outcome

    @contextmanager
    def recording(self, suppressed: Suppressed) -> Iterator[None]:
        """Wraps the commit. New erased keys are listed first, and stay listed if it fails."""
        # Rows that depend on a new key may be stored already, so its erasure may have work.
        woken = self.ledger.suppressions.add(suppressed.keys) if suppressed.keys else set()
        if woken := woken | suppressed.to_look_at:
            self.ledger.erasures.update(woken, woken_at=time.time())
        if suppressed.passed_on:
            self._tell_children("has passed from an erased person to someone else")
            self.ledger.suppressions.remove(suppressed.passed_on)
        if suppressed.has_late_holds:
            self._tell_children("that is an erased person's has come under its legal hold")
        yield
        if suppressed.writes:
            self.ledger.erasures.count_suppressed(suppressed.writes)

    def _matcher(self, checkpoint: Checkpoint) -> SubjectMatcher | None:
        """None while nobody of the table's subjects is erased, and it mentions nobody who is."""
        if not (checkpoint.columns and is_concerned(self.spec, checkpoint)):
            return None
        listed = self.ledger.suppressions.whole()
        is_any = any(map(self.spec.rules_for, set(listed.subjects.values())))
        is_any = is_any or self.spec.name in mentioning_tables(listed)
        return SubjectMatcher(self.project, self.spec, checkpoint, listed) if is_any else None

    def _tell_children(self, news: str) -> None:
        for spec in self.project.tables.values():
            if any(rule.through == self.spec.name for rule in spec.personal_data):
                notice = (
                    f"A row of {self.spec.name} {news}. "
                    f"`coexist resnapshot {spec.name}` brings the rows that were kept out with it."
                )
                self.ledger.notices.add(spec.name, [notice])

    def _is_concerned(self, checkpoint: Checkpoint) -> bool:
        """A table that is loaded anew may be sent the mentions that were redacted before."""
        return is_concerned(self.spec, checkpoint) or (
            not checkpoint.sequence
            and bool(self.ledger.suppressions.dump(table_prefix(self.spec.name)))
        )

    def _refers_to_erased(self, change: Change) -> bool:
        """Whether it refers to an erased row by a module's key, which only the list still has."""
        links = (name for rule in self.spec.personal_data if not rule.blank for name in rule.by)
        return any(f"`{name}` {ERASED}" in (change.fault or "") for name in links)

    def _judge(self, change: Change, theirs: Sequence[Match], outcome: Suppressed) -> None:
        is_doomed = any(match.dooms for match in theirs) or self._refers_to_erased(change)
        # The date of a hold may be the very value that could not be read.
        if is_doomed and not (change.fault and self.spec.legal_hold):
            change.is_suppressed, change.fault = True, None
        outcome.to_look_at |= {c.erasure for c in theirs if change.fault or c.held_until}
        outcome.to_look_at |= {c.erasure for c in theirs if c.is_mention and not c.is_exposed}
        if exposed := {match.erasure for match in theirs if match.is_exposed}:
            change.fingerprint = None  # It would confirm a guess at their values.
            outcome.writes.update(() if change.op is Op.DELETE or change.fault else exposed)


def _note_holds(
    outcome: Suppressed,
    matcher: SubjectMatcher,
    rows: pa.Table,
    latest: Sequence[Match],
    every: Sequence[Match],
) -> None:
    """Lists the held rows. The erasure's next run drops the entries that no longer apply."""
    holds, earlier = matcher.holds_of(rows, latest), matcher.listed_holds(rows, every)
    outcome.keys |= holds
    outcome.to_look_at |= {entry.erasure for entry in earlier}
    newly = {entry.text for entry in holds} - {entry.text for entry in earlier}
    outcome.has_late_holds = bool(newly and matcher.on_keys(list(newly)))


def _moves(
    changes: ChangeBatch, pool: RowPool, afters: Numbers, befores: Numbers
) -> dict[int, int]:
    """For each row whose key has changed, the row in the pool that has its old key."""
    olds = pool.add_images(
        changes, "old_key", afters != NO_ROW, {c.name for c in pool.plan.identity}
    )
    olds = np.where(olds == NO_ROW, befores, olds)
    is_moved = differ(pool.keys_of(olds), changes["key"]) | differ(
        pool.identities_of(olds), changes["identity"]
    )
    is_moved &= olds != NO_ROW
    return dict(zip(afters[is_moved].tolist(), olds[is_moved].tolist(), strict=True))


def _keys_of_others(
    matcher: SubjectMatcher,
    afters: Numbers,
    pool: RowPool,
    rows: pa.Table,
    moves: Mapping[int, int],
    stored: LivingRows,
) -> set[str]:
    """Living people's keys. A module that gives one to an erased row must not erase its owner.

    Only its first number links it to a stored row, and only to one that has no link yet.
    """
    if not (theirs := {match.row for match in matcher.born_theirs(rows)}):
        return set()
    keys = pool.keys.to_pylist()
    firsts = {keys[new] for new, old in moves.items() if matcher.has_made_up_key(rows[old:][:1])}
    found = stored(matcher, {key for row in theirs if (key := keys[row])})
    written = (keys[row] for row in afters.tolist() if row not in theirs)
    return {k for k, is_linked in found.items() if is_linked or k not in firsts} | {
        key for key in written if key
    }


def _following_moves(
    matcher: SubjectMatcher, rows: pa.Table, moves: Mapping[int, int], others: Container[str]
) -> tuple[SubjectMatcher, set[SuppressedKey]]:
    """A person's row stays theirs when its key changes. Returns the ids that it got."""
    learnt = set[SuppressedKey]()
    while matcher.holds_people:
        if matcher.spec.source.own_key:
            moved = matcher.born_theirs(rows)
        else:
            found = matcher.on(rows) if moves else []
            moved = [c._replace(row=new) for c in found for new in moves if moves[new] == c.row]
        if (new := _without(others, matcher.ids_of(rows, moved), matcher)) <= learnt:
            break
        learnt |= new
        matcher = matcher.with_list(matcher.listed.extended(new))
    return matcher, learnt


def _without(
    others: Container[str], listed: set[SuppressedKey], matcher: SubjectMatcher
) -> set[SuppressedKey]:
    return {one for one in listed if not (one.text in others and matcher.is_new_register_key(one))}
