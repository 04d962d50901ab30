"""Stops a Spark write whose client has died.

Spark Connect keeps running an operation after its client is gone, so it could commit on top of a
later write. Each write therefore leaves an in-flight marker naming its session. The next process
to find the marker interrupts that write and waits for it to end.
"""

from __future__ import annotations

import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from coexist_platform.core.errors import Outage
from coexist_platform.table.hudi.markers import Marker

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_TIMEOUT = 120
# The operation's other thread only sends results, and can wait two minutes for a dead client.
_WORKING_THREAD = "SparkConnectExecuteThread_opId="
# Over one literal row this runs on the driver.
_DRIVER_THREADS = "SELECT java_method('java.lang.Thread', 'getAllStackTraces') FROM VALUES (1)"


@contextmanager
def tagged(spark: SparkSession, marker: Marker) -> Iterator[Marker]:
    """Tags the block's Spark operations, and yields a marker that identifies them."""
    tag = f"coexist-{uuid.uuid4().hex}"
    connect_session: Any = spark
    session, user = connect_session.session_id, connect_session.client._user_id or ""
    spark.addTag(tag)
    try:
        yield marker.but(session=session, user=user, tag=tag)
    finally:
        spark.removeTag(tag)


def await_end(spark: SparkSession, operations: Collection[str]) -> None:
    deadline = time.monotonic() + _TIMEOUT
    while operations:
        threads = spark.sql(_DRIVER_THREADS).collect()[0][0]
        if not any(f"{_WORKING_THREAD}{operation}" in threads for operation in operations):
            break
        if time.monotonic() > deadline:
            cause = "An earlier write to this table is still running, and does not stop."
            raise Outage("Spark", cause, "Wait, or restart the Spark server.")
        time.sleep(0.2)


def interrupt(spark: SparkSession, marker: Marker) -> list[str]:
    """Interrupts the marker's operations, and returns the ids of those that were running."""
    import grpc
    from pyspark.sql.connect import proto

    # The client's own interrupt reaches only its own session; the protocol reaches any.
    connect_session: Any = spark
    client = connect_session.client
    request = proto.InterruptRequest(
        session_id=marker.session,
        user_context=proto.UserContext(user_id=marker.user),
        interrupt_type=proto.InterruptRequest.INTERRUPT_TYPE_TAG,
        operation_tag=marker.tag,
    )
    try:
        answer = client._stub.Interrupt(request, metadata=client._builder.metadata(), timeout=60)
    except grpc.RpcError as error:
        if "INVALID_HANDLE.SESSION" in str(error):
            return []
        raise Outage("Spark", "It does not answer.", "Check that its server runs.") from None
    return list(answer.interrupted_ids)
