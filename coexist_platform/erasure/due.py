"""Which erasures have work to do. Cheap enough for a sensor: it decodes no file."""

import time
from collections import defaultdict
from collections.abc import Sequence

from coexist_platform.context import Context
from coexist_platform.core.receipt import Receipt
from coexist_platform.erasure.downstream import Downstream
from coexist_platform.erasure.subjects import concerns
from coexist_platform.ledger.erasures import Erasure
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.read.consumer import read_by_all
from coexist_platform.table.stored import StoredTable


def standing(ledger: Ledger) -> list[Erasure]:
    return [erasure for erasure in ledger.erasures.all() if not erasure.receipt.lifted]


def due_erasures(ctx: Context, *, woken_too: bool = True) -> list[Erasure]:
    if not (erasures := standing(ctx.ledger)):
        return []
    now, specs = time.time(), ctx.project.tables.values()
    undone = {e.id for spec in specs for e in unapplied(ctx.store(spec), erasures)}
    undone |= _with_files_gone(ctx)
    downstream = Downstream(ctx)
    return [
        erasure
        for erasure in erasures
        if erasure.id in undone
        or (erasure.scheduled_at is not None and erasure.scheduled_at <= now)
        or (woken_too and erasure.woken_at is not None)
        or _has_been_read(ctx, erasure.receipt)
        or downstream.confirming(erasure.receipt)
        or is_belied(erasure)
    ]


def is_belied(erasure: Erasure) -> bool:
    """Whether a source that the receipt calls clear has sent the person again."""
    receipt = erasure.receipt
    return erasure.writes_suppressed > receipt.writes_suppressed and bool(receipt.upstream_cleared)


def unapplied(store: StoredTable, erasures: Sequence[Erasure]) -> list[Erasure]:
    """Erasures that the table lacks, as it was restored or declared their subject later."""
    hidden = [e for e in erasures if e.receipt.hidden_at and concerns(e.receipt, store.spec)]
    checkpoint = store.checkpoint() if hidden else None
    if checkpoint is None or not (checkpoint.sequence and checkpoint.columns):
        return []
    return [erasure for erasure in hidden if erasure.id > checkpoint.erased_through]


def undone_by_restore(store: StoredTable, erasures: Sequence[Erasure]) -> list[Erasure]:
    return [e for e in unapplied(store, erasures) if store.name in e.receipt.tables]


def _with_files_gone(ctx: Context) -> set[int]:
    are_left = defaultdict[int, bool](bool)
    for file in ctx.ledger.erasures.files(is_awaited=True):
        if spec := ctx.project.tables.get(file.table):
            are_left[file.erasure] |= (ctx.store(spec).table.path / file.path).exists()
    return {erasure for erasure, left in are_left.items() if not left}


def _has_been_read(ctx: Context, receipt: Receipt) -> bool:
    for name, account in receipt.tables.items():
        if account.awaited_change and name in ctx.project.tables:
            store = ctx.store(ctx.project.tables[name])
            if read_by_all(store, ctx.ledger.consumers) >= account.awaited_change:
                return True
    return False
