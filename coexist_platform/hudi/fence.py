"""Ends a write whose client has died.

Spark Connect keeps running an operation after its client is gone, and such a write could commit
on top of its successor's. So each write first leaves a note naming its session, and whoever
finds a note stops that write and waits for it.
"""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from coexist_platform.config.failure_points import passing
from coexist_platform.model.errors import Outage, later_release
from coexist_platform.storage.drafts import replacing
from coexist_platform.storage.locations import Location

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_FORMAT = 1
_PATIENCE = 120
# Spark names each operation's thread after it. Over one literal row this runs on the driver.
_DRIVER_THREADS = "SELECT java_method('java.lang.Thread', 'getAllStackTraces') FROM VALUES (1)"


@contextmanager
def announced_write(spark: SparkSession, note: Location) -> Iterator[None]:
    """The note stays if the write does not return, since it may then still be running."""
    tag = f"coexist-{uuid.uuid4().hex}"
    connect_session: Any = spark
    session, user = connect_session.session_id, connect_session.client._user_id or ""
    _write_note(note, {"format": _FORMAT, "session": session, "user": user, "tag": tag})
    spark.addTag(tag)
    passing("write.announced")
    try:
        yield
    finally:
        spark.removeTag(tag)
    passing("write.returned")
    note.unlink()


def end_abandoned_write(spark: SparkSession, note: Location) -> None:
    write = json.loads(note.read_text())
    if write["format"] != _FORMAT:
        raise later_release(note, "this note of an unfinished write", write["format"])
    # Spark reports an operation only the first time it is interrupted, so the note keeps them.
    write["operations"] = write.get("operations", []) + _interrupt(spark, write)
    _write_note(note, write)
    deadline = time.monotonic() + _PATIENCE
    while write["operations"]:
        threads = spark.sql(_DRIVER_THREADS).collect()[0][0]
        if not any(operation in threads for operation in write["operations"]):
            break
        if time.monotonic() > deadline:
            cause = "An earlier write to this table is still running, and does not stop."
            raise Outage("Spark", cause, "Wait, or restart the Spark server.")
        time.sleep(0.2)
    note.unlink()


def _interrupt(spark: SparkSession, write: dict[str, Any]) -> list[str]:
    import grpc
    from pyspark.sql.connect import proto

    # The client's own interrupt reaches only its own session; the protocol reaches any.
    connect_session: Any = spark
    client = connect_session.client
    request = proto.InterruptRequest(
        session_id=write["session"],
        user_context=proto.UserContext(user_id=write["user"]),
        interrupt_type=proto.InterruptRequest.INTERRUPT_TYPE_TAG,
        operation_tag=write["tag"],
    )
    try:
        answer = client._stub.Interrupt(request, metadata=client._builder.metadata(), timeout=60)
    except grpc.RpcError as error:
        if "INVALID_HANDLE.SESSION" in str(error):
            return []
        raise Outage("Spark", "It does not answer.", "Check that its server runs.") from None
    return list(answer.interrupted_ids)


def _write_note(note: Location, write: dict[str, Any]) -> None:
    with replacing(note, note.with_suffix(".tmp")) as out:
        out.write(json.dumps(write).encode())
