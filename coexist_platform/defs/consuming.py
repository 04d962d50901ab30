"""A consumer whose cursor moves when its Dagster step has succeeded, output stored and all."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import dagster as dg

from coexist_platform.reading.consumer import Consumer
from coexist_platform.reading.delivery import Delivery, Request
from coexist_platform.reading.results import Changes

# A scheduled run may start before the last has ended.
_PATIENCE = 600

Context = dg.AssetExecutionContext | dg.OpExecutionContext


@contextmanager
def consuming(context: Context, request: Request, consumer: Consumer) -> Iterator[Changes]:
    """To be left after the step has ended. If the run is killed first, the next read settles it."""
    step = context.get_step_execution_context().step.key
    instance, work = context.instance, json.dumps([context.run.run_id, step])
    with consumer.lock(_PATIENCE):
        _settle(instance, consumer)
        delivery = Delivery(request, lambda read: consumer.ledger.leave_to(read, work))
        try:
            yield Changes(delivery, lambda: nullcontext(delivery))
        finally:
            _settle(instance, consumer)


def _settle(instance: dg.DagsterInstance, consumer: Consumer) -> None:
    read = consumer.last_feed_read()
    if read and read.awaits:
        run_id, step = json.loads(read.awaits)
        successes = instance.all_logs(run_id, dg.DagsterEventType.STEP_SUCCESS)
        if any(event.step_key == step for event in successes):
            consumer.ledger.confirm(read.id)
