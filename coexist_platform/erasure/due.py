"""Which erasures have work to do. Cheap enough for a sensor: it decodes no file."""

import time
from collections import defaultdict
from collections.abc import Sequence

from coexist_platform.ingest.workbench import Workbench
from coexist_platform.ledger.erasures import Erasure
from coexist_platform.model.receipt import Receipt
from coexist_platform.model.table_spec import TableSpec
from coexist_platform.reading.consumer import read_by_all
from coexist_platform.reading.stored import Stored


def standing(bench: Workbench) -> list[Erasure]:
    return [erasure for erasure in bench.ledger.erasures.all() if not erasure.receipt.lifted]


def due_erasures(bench: Workbench) -> list[Erasure]:
    if not (erasures := standing(bench)):
        return []
    now, specs = time.time(), bench.project.tables.values()
    undone = {e.id for spec in specs for e in unapplied(bench, spec, erasures)}
    undone |= _with_files_gone(bench)
    return [
        erasure
        for erasure in erasures
        if erasure.id in undone
        or (erasure.due_at is not None and erasure.due_at <= now)
        or _has_been_read(bench, erasure.receipt)
        or (
            erasure.writes_suppressed > erasure.receipt.writes_suppressed
            and erasure.receipt.upstream_cleared
        )
    ]


def unapplied(bench: Workbench, spec: TableSpec, erasures: Sequence[Erasure]) -> list[Erasure]:
    """The table has been restored, or has only since declared their subject."""
    hidden = [e for e in erasures if e.receipt.hidden_at and spec.rules_for(e.receipt.subject)]
    checkpoint = bench.store(spec).checkpoint() if hidden else None
    if checkpoint is None or not (checkpoint.sequence and checkpoint.columns):
        return []
    return [erasure for erasure in hidden if erasure.id > checkpoint.erased_through]


def undone_by_restore(
    bench: Workbench, spec: TableSpec, erasures: Sequence[Erasure]
) -> list[Erasure]:
    return [e for e in unapplied(bench, spec, erasures) if spec.name in e.receipt.tables]


def _with_files_gone(bench: Workbench) -> set[int]:
    are_left = defaultdict[int, bool](bool)
    for file in bench.ledger.erasures.files(is_awaited=True):
        if spec := bench.project.tables.get(file.table):
            are_left[file.erasure] |= (bench.store(spec).table.path / file.path).exists()
    return {erasure for erasure, left in are_left.items() if not left}


def _has_been_read(bench: Workbench, receipt: Receipt) -> bool:
    for name, account in receipt.tables.items():
        if account.awaited_change and name in bench.project.tables:
            store = bench.store(bench.project.tables[name])
            stored = Stored(store.table, store.journal)
            if read_by_all(stored, bench.ledger.consumers) >= account.awaited_change:
                return True
    return False
