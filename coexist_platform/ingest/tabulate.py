"""Events into changes: their rows converted, pooled and keyed."""

from collections.abc import Sequence

from coexist_platform.ingest.batch import Change
from coexist_platform.ingest.pool import RowPool
from coexist_platform.sources.debezium.events import Event, Op, Row


def tabulate(events: Sequence[Event], pool: RowPool, *, keyed: bool) -> list[Change]:
    changes = [Change(index, event, event.fault) for index, event in enumerate(events)]
    _add_new_rows([c for c in changes if c.event.after and not c.fault], pool, keyed)
    if keyed:
        _add_identities(changes, pool)
    return changes


def _add_new_rows(changes: list[Change], pool: RowPool, keyed: bool) -> None:
    slots = pool.add_sent([change.event.after for change in changes if change.event.after])
    for change, slot in zip(changes, slots, strict=True):
        change.after, change.unavailable, change.fault = slot.number, slot.unavailable, slot.fault
        change.key, change.identity = pool.keys[slot.number], pool.identities[slot.number]
        if keyed and not change.fault and None in (change.key, change.identity):
            change.fault = "A key column is null. Check that `key` names the table's real key."


def _add_identities(changes: list[Change], pool: RowPool) -> None:
    # Only the key is taken from a before image, since its other columns may hold fillers.
    naming = [(change, row) for change in changes if (row := _row_that_names(change))]
    columns = {column.name for column in pool.plan.identity}
    slots = pool.add_sent([row for _, row in naming], only=columns) if columns else []
    for (change, _), slot in zip(naming, slots, strict=False):
        if change.after is not None:
            change.old_identity = pool.identities[slot.number]
        else:
            change.identity, change.key = pool.identities[slot.number], pool.keys[slot.number]
            change.fault, change.key_row = change.fault or slot.fault, slot.number
    for change in changes:
        if change.event.op is Op.DELETE and change.identity is None and not change.fault:
            change.fault = "This delete names no row: it has no key, and no key in `before`."


def _row_that_names(change: Change) -> Row | None:
    """The row this change removes or replaces, where `after` does not tell."""
    event = change.event
    if event.fault:
        return event.key
    if event.op is Op.DELETE:
        return event.key or event.before
    if event.op is Op.UPDATE and event.key is None:
        return event.before
    return event.old_key if change.unavailable else None
