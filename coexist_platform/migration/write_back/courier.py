"""Takes what is owed to a target there, and brings back its numbers and its mismatches."""

import time
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from coexist_platform.context import Context
from coexist_platform.core.errors import BadRecord
from coexist_platform.core.keys import key_text
from coexist_platform.ingest.multisource.owners import Owners, with_handovers
from coexist_platform.io.failpoints import failpoint
from coexist_platform.ledger.write_backs import Delivery, DeliveryKind
from coexist_platform.migration.conflicts import open_conflicts
from coexist_platform.migration.write_back.change import BEHIND_ANOTHER, WriteBackChange
from coexist_platform.migration.write_back.mismatches import Mismatch, record_conflicts
from coexist_platform.migration.write_back.numbers import AssignedNumbers
from coexist_platform.migration.write_back.owed import (
    Owed,
    OwedReader,
    arrow_rows,
    erased_matcher,
    netted,
    plain_rows,
)
from coexist_platform.migration.write_back.parents import from_text
from coexist_platform.migration.write_back.renumbering import renumber
from coexist_platform.migration.write_back.targets.opening import open_target
from coexist_platform.migration.write_back.targets.relations import why_irreversible
from coexist_platform.migration.write_back.translation import NoParentYet, Translation
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.journal.conflicts import conflicts_in

_REKEYED = (
    "Its key has changed, and a delete could take more with it. Change the key in the target "
    "yourself, and discard this."
)
_COUNTED = {"insert": "inserted", "update": "updated", "delete": "deleted"}


@dataclass
class Parcel:
    """A batch in the target's terms."""

    translation: Translation
    changes: list[tuple[Owed, WriteBackChange]] = field(default_factory=list)
    failures: list[tuple[Owed, str, bool]] = field(default_factory=list)
    """Each with its cause, and whether it may pass by itself."""
    counts: Counter[str] = field(default_factory=Counter)
    left_out: set[int] = field(default_factory=set)
    """The earlier failures that are not tried this time."""

    @property
    def planned(self) -> Counter[str]:
        """What `counts` will be, if nothing fails."""
        return Counter(_COUNTED[change.op] for _, change in self.changes)

    @property
    def columns(self) -> list[str]:
        return sorted({name for _, change in self.changes for name in change.values})

    def record(self, kind: DeliveryKind, first: int, last: int) -> Delivery | None:
        if not (counts := self.counts + Counter(failed=len(self.failures))):
            return None
        return Delivery(time.time(), kind, first, last, ", ".join(self.columns), **counts)


class Courier:
    def __init__(self, ctx: Context, spec: TableSpec) -> None:
        """`spec` is through the target. It reads the table as it is now."""
        self._ctx, self.spec, self.store = ctx, spec, ctx.store(spec)
        self.checkpoint, _ = with_handovers(spec, self.store.checkpoint(), ctx.ledger)
        self.target, self.names = open_target(ctx, spec, self.checkpoint)
        reasons = (
            (n, why_irreversible(ctx.project, spec, there)) for n, there in self.names.items()
        )
        self._irreversible = {name: why for name, why in reasons if why}

    def refresh(self) -> bool:
        """False if the table has other columns now, which takes a new courier."""
        old, source = self.checkpoint, self.spec.source_name
        self.checkpoint, _ = with_handovers(self.spec, self.store.checkpoint(), self._ctx.ledger)
        has_sent_more = old.stream(source).columns != self.checkpoint.stream(source).columns
        return old.columns == self.checkpoint.columns and not has_sent_more

    def reader(self) -> OwedReader:
        """It knows the erasures that have been asked for by now."""
        store, checkpoint = self.store, self.checkpoint
        store.require_erasures_applied()
        owners, matcher = Owners(self.spec, checkpoint), erased_matcher(store, checkpoint)
        return OwedReader(store, checkpoint, owners, self.names.keys(), matcher)

    def pack(
        self, entries: Sequence[Owed], held: Collection[int] = (), retried: Collection[int] = ()
    ) -> Parcel:
        """`held` are the entries that failed earlier. Their rows' later entries go with them.

        Such a row is left out unless it has a later entry, or one of its own is `retried`.
        """
        translation = Translation(self._ctx, self.spec, self.checkpoint, self.names, entries)
        parcel, identity = Parcel(translation), translation.identity
        behind = {identity(one) for one in entries if one.sequences[0] in held}
        if held:
            due = {
                identity(o)
                for o in entries
                if o.sequences[0] not in held or o.sequences[0] in retried
            }
            parcel.left_out = {one.sequences[0] for one in entries if identity(one) not in due}
            entries = [one for one in entries if identity(one) in due]
        is_net = self.target.takes_net_changes
        # Until a row has its number, a later change could not name it.
        behind |= {identity(one) for one in entries if translation.needs_number(one)}
        netted_entries = netted(entries, identity, lambda row: is_net or row in behind)
        blocked = set[object]()
        self._add_known_values(netted_entries)
        for owed in netted_entries:
            try:
                if blocked and identity(owed) in blocked:
                    raise BadRecord(BEHIND_ANOTHER)
                if change := self._translated(translation, owed):
                    parcel.changes.append((owed, change))
            except BadRecord as error:
                blocked.add(identity(owed))
                parcel.failures.append((owed, str(error), isinstance(error, NoParentYet)))
        return parcel

    def send(self, parcel: Parcel, since: dict[int, int] | None = None) -> None:
        """Adds the outcomes to the parcel. Safe to repeat."""
        numbers = AssignedNumbers(self._ctx, self.spec, parcel.changes)
        if changes := numbers.still_to_send():
            self.target.deliver(changes, numbers, since)
        failpoint("write_back.delivered")
        numbers.confirm()
        mismatches, moves = [], {}
        for owed, change in parcel.changes:
            if change.refusal:
                parcel.failures.append((owed, change.refusal, change.may_pass))
            elif change.theirs or (change.is_missing and self._is_linked(owed)):
                mismatches += self._mismatch(parcel, owed, change)
            elif not change.is_missing:
                parcel.counts[_COUNTED[change.op]] += 1
            known = parcel.translation.assigned.get(owed.key)
            number = known.text if known and known.is_committed else change.assigned
            if number is not None and owed.after and not self.spec.source.own_key:
                [key] = self.checkpoint.key_columns
                moves[owed.row[key.name]] = from_text(str(number), key.type)
        renumber(self._ctx, self.spec, {old: new for old, new in moves.items() if old != new})
        record_conflicts(self.store, mismatches)
        numbers.forget_deleted()
        parcel.counts["conflicts"] += len(mismatches)

    def _translated(self, translation: Translation, owed: Owed) -> WriteBackChange | None:
        if owed.is_rekeyed and not (self.spec.source.own_key or (owed.before and owed.after)):
            raise BadRecord(_REKEYED)
        for name in owed.columns.intersection(self._irreversible):
            if owed.before and owed.after:
                raise BadRecord(f"`{name}` {self._irreversible[name]}, so it cannot be written.")
            owed.columns.discard(name)
        id_ = f"{self.spec.name}-{owed.sequences[-1]}-{owed.written_ms}"
        if change := translation.change(owed, id_):
            change.row_key = owed.key
        return change

    def _add_known_values(self, entries: Sequence[Owed]) -> None:
        """The register has seen what the target's open conflicts hold, and keeps it."""
        checkpoint, stored = open_conflicts(self.store)
        rows = plain_rows(stored, checkpoint.columns)
        by_key = {one.key: one for one in entries if one.after} if rows else {}
        for conflict in (c for c in conflicts_in(stored) if c.source == self.spec.source_name):
            if owed := by_key.get(conflict.key):
                for name in filter(None, conflict.columns):
                    owed.also_seen.setdefault(name, []).append(rows[conflict.theirs][name])

    def _is_linked(self, owed: Owed) -> bool:
        """A module may hold only some of the rows."""
        return all(owed.row.get(name) is not None for name in self.spec.source.own_key)

    def _mismatch(self, parcel: Parcel, owed: Owed, change: WriteBackChange) -> list[Mismatch]:
        try:
            theirs = parcel.translation.ours(change.theirs) if change.theirs else None
            arrow_rows([theirs or {}], self.checkpoint.columns)
        except (BadRecord, pa.ArrowException, OverflowError, TypeError):
            cause = "The target has another value there, which the register cannot hold."
            parcel.failures.append((owed, cause, False))
            return []
        key = owed.key
        if not self.spec.source.own_key:  # It may have been numbered since.
            key = (
                key_text(str(change.assigned))
                if change.assigned
                else str(parcel.translation.identity(owed))
            )
        return [Mismatch(key, owed.row, theirs)]
