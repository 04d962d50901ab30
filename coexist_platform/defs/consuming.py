"""Advances a consumer's cursor only after its Dagster step has succeeded and stored its output."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from coexist_platform.core.errors import UsageError
from coexist_platform.read.consumer import Consumer
from coexist_platform.read.delivery import ChangeRequest, Delivery
from coexist_platform.read.results import Changes

# A scheduled run may start before the last has ended.
_TIMEOUT = 600

StepContext = dg.AssetExecutionContext | dg.OpExecutionContext


def consumer_name(context: StepContext) -> str:
    """The asset's key and partition. Consumers that shared a name would each miss changes."""
    step = context.get_step_execution_context()
    is_whole_asset = context.has_assets_def and not step.node_handle.parent
    if (
        not is_whole_asset
        or len(context.assets_def.keys_by_output_name) != 1
        or context.assets_def.can_subset
    ):
        cause = "It is not one asset, so its cursor has no name of its own."
        raise UsageError(f"Step {step.step.key}", cause, "Pass `consumer`.")
    name = context.assets_def.key.to_user_string()
    return f"{name}[{context.partition_key}]" if context.assets_def.partitions_def else name


@contextmanager
def consuming(
    context: StepContext, request: ChangeRequest, consumer: Consumer
) -> Iterator[Changes]:
    """Exit this after the step ends. If the run is killed, the next read checks its outcome."""
    step = context.get_step_execution_context().step.key
    instance, work = context.instance, json.dumps([context.run.run_id, step])

    @contextmanager
    def unless_it_fails() -> Iterator[Delivery]:
        try:
            yield delivery
        except BaseException:
            consumer.stop_awaiting()
            raise

    def leave_to_the_step(read: int) -> None:
        lock.confirm()
        consumer.ledger.leave_to(read, work)

    with consumer.lock(_TIMEOUT) as lock:
        _settle(instance, consumer)
        consumer.stop_awaiting()
        delivery = Delivery(request, leave_to_the_step)
        try:
            yield Changes(delivery, unless_it_fails)
        finally:
            _settle(instance, consumer)


def _settle(instance: dg.DagsterInstance, consumer: Consumer) -> None:
    if (read := consumer.awaiting_read()) and read.awaits:
        run_id, step = json.loads(read.awaits)
        successes = instance.all_logs(run_id, dg.DagsterEventType.STEP_SUCCESS)
        if any(event.step_key == step for event in successes):
            consumer.ledger.confirm(read.id)
