"""The sensor that shows a person's decision within seconds, without waiting for the rotation."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile

import dagster as dg
from pydantic import BaseModel

from coexist_platform.context import Context
from coexist_platform.core.remarks import some_of
from coexist_platform.defs.commits import report_commits
from coexist_platform.defs.overview import report_health
from coexist_platform.defs.placement import table_names
from coexist_platform.defs.register import RegisterResource
from coexist_platform.defs.sensors import running_sensor
from coexist_platform.defs.shown_checks import refresh_checks
from coexist_platform.erasure.subjects import concerns

# What is left over waits for `table_health`.
_TIME_FOR_A_TICK = 15


class _Cursor(BaseModel):
    states: dict[str, str] = {}
    """For a table and check, a digest of what is out of the ordinary."""
    receipt: int = 0


@running_sensor(5)
def table_states(
    context: dg.SensorEvaluationContext, coexist_register: RegisterResource
) -> dg.SensorResult:
    """Shows at once that a table was paused, stopped, edited or erased from, by anybody."""
    deadline, instance = time.monotonic() + _TIME_FOR_A_TICK, context.instance
    with coexist_register.opened() as ctx:
        now = _Cursor(states=dict(_states(ctx)), receipt=ctx.ledger.erasures.last_receipt())
        before = _Cursor.model_validate_json(context.cursor or "{}")
        changed = _changed(ctx, before, now)
        for table in takewhile(lambda _: time.monotonic() < deadline, changed):
            is_erased_from = "deletion_complete" in changed[table]
            is_new = is_erased_from and report_commits(
                instance, coexist_register, ctx, [table], at_once=True
            )
            refresh_checks(
                instance, coexist_register, ctx, [table], () if is_new else changed[table]
            )
        if changed:
            report_health(instance, coexist_register, ctx)
    told = f"Changed: {some_of(list(changed))}." if changed else "Nothing has changed."
    return dg.SensorResult(skip_reason=told, cursor=now.model_dump_json())


def _states(ctx: Context) -> Iterator[tuple[str, str]]:
    found = defaultdict[str, list[object]](list)
    for name, condition in sorted(ctx.ledger.conditions.all().items()):
        if condition.paused or condition.stop_reason:
            check = "write_back" if name.endswith(":write-back") else "flowing"
            state = (name, condition.paused, condition.pause_signature, condition.stop_reason)
            found[f"{name.partition('@')[0]} {check}"].append(state)
    for table, letters in ctx.ledger.dead_letters.open_counts().items():
        found[f"{table} dead_letters"].append(letters)
    for table, proposal in ctx.project.proposals.items():
        if not proposal.is_new:
            found[f"{table} approved"].append(proposal.changes)
    for key, states in found.items():
        yield key, hashlib.sha256(repr(states).encode()).hexdigest()[:8]


def _changed(ctx: Context, before: _Cursor, now: _Cursor) -> dict[str, list[str]]:
    """The checks to evaluate again, by table."""
    keys = {key for key, _ in before.states.items() ^ now.states.items()}
    if now.receipt != before.receipt:
        receipts = [
            e.receipt for e in ctx.ledger.erasures.all() if e.receipt.number > before.receipt
        ]
        specs = ctx.project.tables.values()
        keys |= {
            f"{s.name} deletion_complete" for s in specs if any(concerns(r, s) for r in receipts)
        }
    changed, names = defaultdict(list), set(table_names(ctx.project))
    for table, _, check in sorted(key.rpartition(" ") for key in keys):
        if table in names:
            changed[table].append(check)
    return changed
