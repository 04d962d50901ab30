"""An erasure run: logical delete, search, physical delete and receipts. Steps are idempotent."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime

from coexist_platform.context import Context
from coexist_platform.core.errors import Outage
from coexist_platform.core.receipt import Receipt
from coexist_platform.embedded.scratch import release_scratch
from coexist_platform.erasure import receipt_updates
from coexist_platform.erasure.copies import with_listed_copies, with_mentions
from coexist_platform.erasure.downstream import Downstream
from coexist_platform.erasure.logical_delete import delete_logically
from coexist_platform.erasure.old_versions import with_versions
from coexist_platform.erasure.physical_delete import (
    HUDIS_FILES,
    delete_exports,
    delete_from_ledger,
    delete_physically,
)
from coexist_platform.erasure.proof.findings import Doubt, Findings, Place
from coexist_platform.erasure.proof.search import search_exports, search_register, search_scratch
from coexist_platform.erasure.receipts import issue, save_files
from coexist_platform.erasure.row_keys import gather_keys
from coexist_platform.erasure.subjects import erasure_tables
from coexist_platform.erasure.topics import clearable_topics, with_topics
from coexist_platform.io.locations import (
    within,
)
from coexist_platform.io.locks import Lock
from coexist_platform.ledger.erasures import Erasure, HoldingFile
from coexist_platform.ledger.suppressions import SuppressedKey, SuppressionList

_LOCK_TIMEOUT = 3600
_MOST_PASSES = 3


def erasing(ctx: Context, timeout: float = _LOCK_TIMEOUT) -> AbstractContextManager[Lock]:
    """Takes the project's erasure lock, so that only one run at a time issues receipts."""
    refusal = Outage("Erasure", "Another one is under way.", "Wait for it, or end it.")
    return _lock(ctx).holding(timeout, refusal)


def is_erasing(ctx: Context) -> bool:
    return _lock(ctx).is_held()


def _lock(ctx: Context) -> Lock:
    return ctx.ledger.database.lock(ctx.project.state_folder / "run" / "erasure.lock")


@dataclass(frozen=True)
class RunResult:
    receipts: Sequence[Receipt]
    findings: Findings
    urgent: Collection[int] = ()
    """The erasures whose files were to be deleted immediately."""


class ErasureRun:
    """Processes some erasures of one subject together. Use under the `erasing` lock."""

    def __init__(
        self,
        ctx: Context,
        subject: str,
        numbers: Collection[int],
        known: Collection[SuppressedKey] = (),
        searched_for: SuppressionList | None = None,
    ) -> None:
        """`known` has the keys that a plan has just found, which saves searching again."""
        self._ctx = ctx
        self._subject = subject
        self._numbers = set(numbers)
        self._listed = ctx.ledger.suppressions.of(numbers)
        self.specs = erasure_tables(ctx.project, subject, self._listed)
        self._listed.add(known)
        if searched_for:
            self._listed.take_notes_from(searched_for)
        self._has_keys = bool(known)
        self._is_advancing = False

    @property
    def receipts(self) -> list[Receipt]:
        return [erasure.receipt for erasure in self._erasures()]

    def advance(self) -> RunResult:
        ctx, ledger = self._ctx, self._ctx.ledger.erasures
        # Marked due until the run ends, so that the next run takes over after a crash.
        ledger.update(self._numbers, due_at=0)
        at_start, self._is_advancing = self._erasures(), True
        if ctx.project.settings.storage.is_bucket and not all(r.is_pending for r in self.receipts):
            self.search(as_found_again=False)  # Reopen first, or new old versions would be missed.
        row_counts = {}
        for spec in self.specs:
            is_new = (spec.name not in r.tables or r.state == "found_again" for r in self.receipts)
            if not self._has_keys and spec.rules_for(self._subject) and any(is_new):
                ctx.ledger.suppressions.add(gather_keys(ctx, spec, self._listed, Findings())[0])
            row_counts[spec.name] = delete_logically(ctx, spec, self._listed)
        self._issue([receipt_updates.hidden(receipt, row_counts) for receipt in self.receipts])
        findings = self.search(as_found_again=False)
        now = datetime.now(UTC)
        urgent = [e.id for e in self._erasures() if e.is_urgent or e.receipt.deadline <= now]
        for _ in range(_MOST_PASSES):
            done = [delete_physically(ctx, spec, findings, urgent) for spec in self.specs]
            if not any([*done, delete_from_ledger(ctx.ledger, findings), delete_exports(findings)]):
                break
            findings = self.search(as_found_again=False)
        was_pending = {receipt.erasure for receipt in self.receipts if receipt.is_pending}
        self.record(findings, may_remove=True)
        clearable = clearable_topics(self._ctx, self.specs)
        gone = [
            receipt.erasure
            for receipt in self.receipts
            if not receipt.is_pending
            if receipt.erasure in was_pending or clearable.intersection(receipt.outstanding)
        ]
        self.look_at_copies(gone, may_delete=True)
        for receipt in self.receipts:
            save_files(ctx, receipt)
        ledger.schedule(self._next_looks())
        ledger.mark_seen_to(at_start)
        return RunResult(self.receipts, findings, urgent)

    def search(self, *, as_found_again: bool, thorough: bool = False) -> Findings:
        """Searches the register, and reopens any finished erasure whose person is found."""
        ctx = self._ctx
        findings = search_register(ctx, self._subject, self._listed, thorough=thorough)
        findings.doubts += self._missing_tables()
        gone = {r.erasure: r.gone_from_register_at for r in self.receipts}
        search_scratch(ctx.project, findings, {n: at.timestamp() for n, at in gone.items() if at})
        ctx.ledger.erasures.note_files(self._numbers, list(self._holding_files(findings)))
        found = [n for n, at in gone.items() if at and findings.holds_anything_of(n)]
        self.reopen(found, as_found_again=as_found_again)
        pending = {receipt.erasure for receipt in self.receipts if receipt.is_pending}
        search_exports(ctx.project, self._listed, findings, pending)
        return findings

    def reopen(self, numbers: Collection[int], *, as_found_again: bool) -> None:
        """Rows are not "found again" if the erasure was due, as when a legal hold has ended."""
        now, drafts = time.time(), []
        ends = {s.name: self._ctx.store(s).checkpoint().sequence for s in self.specs if numbers}
        for erasure in self._erasures():
            if erasure.id in numbers and not erasure.receipt.is_pending:
                is_surprise = as_found_again and (erasure.due_at is None or erasure.due_at > now)
                drafts.append(
                    receipt_updates.reopened(
                        erasure.receipt, self.specs, ends, is_found_again=is_surprise
                    )
                )
        self._issue(drafts)
        if as_found_again:
            self._ctx.ledger.erasures.update((draft.erasure for draft in drafts), due_at=now)

    def record(self, findings: Findings, *, may_remove: bool = False) -> None:
        ctx = self._ctx
        if clear := [
            r.erasure
            for r in self.receipts
            if r.is_pending and not (findings.holds_anything_of(r.erasure) or findings.doubts)
        ]:
            release_scratch(ctx.project, ctx.spark, before := time.time())
            search_scratch(ctx.project, findings, dict.fromkeys(clear, before))
        downstream, searched = Downstream(ctx), []
        for receipt in self.receipts:
            draft = with_listed_copies(ctx.project.settings, self.specs, downstream, receipt)
            draft = receipt_updates.searched(ctx.project, draft, findings, self.specs)
            searched.append(with_mentions(draft, receipt.mentions_left))
        judged = with_versions(ctx, self.specs, searched, may_remove=may_remove)
        self._issue([receipt_updates.with_copies(draft, draft.copies) for draft in judged])
        finished = (receipt.erasure for receipt in self.receipts if not receipt.is_pending)
        ctx.ledger.erasures.update(finished, is_urgent=False)

    def look_at_copies(self, numbers: Collection[int], *, may_delete: bool) -> None:
        ctx, chosen = self._ctx, set(numbers)
        if receipts := [receipt for receipt in self.receipts if receipt.erasure in chosen]:
            drafts = with_topics(ctx, self.specs, self._listed, receipts, may_delete=may_delete)
            self._issue([receipt_updates.with_copies(draft, draft.copies) for draft in drafts])

    def _issue(self, drafts: Sequence[Receipt]) -> None:
        """A run that advances writes the receipts' files once, at its end."""
        issue(self._ctx, drafts, with_files=not self._is_advancing)

    def _erasures(self) -> list[Erasure]:
        return [e for e in self._ctx.ledger.erasures.all() if e.id in self._numbers]

    def _missing_tables(self) -> Iterator[Doubt]:
        """Flags tables that have vanished, since searching the wrong path proves nothing."""
        why = "The person was found in it, and now it has no commit. Check `storage.path`."
        were_in = {name for r in self.receipts if r.is_pending for name in r.tables}
        for spec in self.specs:
            table = self._ctx.store(spec).table
            if spec.name in were_in and table.last_commit() is None:
                yield Doubt(Place(spec.name, "other", table.path), why)

    def _next_looks(self) -> dict[int, float | None]:
        topics = clearable_topics(self._ctx, self.specs)
        looks = {r.erasure: receipt_updates.next_look(r, topics) for r in self.receipts}
        return {number: at.timestamp() if at else None for number, at in looks.items()}

    def _holding_files(self, findings: Findings) -> Iterator[HoldingFile]:
        folders = {spec.name: self._ctx.store(spec).table.path for spec in self.specs}
        for number in self._numbers:
            paths = {(p.table, p.path) for p in findings.traces[number] if p.kind in HUDIS_FILES}
            for table, path in paths:
                yield HoldingFile(number, table, str(within(folders[table], path)))
