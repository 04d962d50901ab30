"""Asks a connector to send a table again, and reads its notifications of the result."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from coexist_platform.core.errors import UsageError


@dataclass
class SnapshotRequest:
    """A blocking snapshot holds the other tables up, but asks nothing of the connector's setup."""

    prefix: str
    collections: Sequence[str]
    signal_topic: str
    notification_topic: str
    allows_incremental: bool = False
    is_incremental: bool = False
    failure: str | None = None
    _rows: dict[str, int | None] = field(default_factory=dict)
    """For each of the collections that the source still has, how many it has sent."""

    @property
    def rows_sent(self) -> int | None:
        """None until each collection has been scanned."""
        counts = [count for count in self._rows.values() if count is not None]
        return sum(counts) if counts and len(counts) == len(self._rows) else None

    @classmethod
    def of(
        cls, collections: Sequence[str], connector: str, settings: Mapping[str, str]
    ) -> "SnapshotRequest":
        prefix, place = settings.get("topic.prefix", ""), f"Connector {connector}"
        wanted = {"signal.enabled.channels": "kafka", "notification.enabled.channels": "sink"}
        named = ("signal.kafka.topic", "notification.sink.topic.name")
        is_open = all(channel in settings.get(name, "") for name, channel in wanted.items())
        if not is_open or not all(settings.get(name) for name in named):
            raise UsageError(
                place,
                "It takes no signals from Kafka, or sends no notifications.",
                "Set signal.enabled.channels=kafka, signal.kafka.topic, "
                "signal.kafka.bootstrap.servers, notification.enabled.channels=sink and "
                "notification.sink.topic.name.",
            )
        signals, notifications = (settings[name] for name in named)
        if "oracle" in settings.get("connector.class", "").lower():
            # Its topics leave the database out, but its signals do not.
            database = settings.get("database.pdb.name") or settings.get("database.dbname", "")
            collections = [f"{database}.{c}" if c.count(".") < 2 else c for c in collections]
        can_chunk = settings.get("read.only") == "true" or "signal.data.collection" in settings
        return cls(prefix, collections, signals, notifications, can_chunk)

    def signal(self) -> tuple[bytes, bytes]:
        kind = "incremental" if self.is_incremental else "blocking"
        data = {"type": kind, "data-collections": list(map(re.escape, self.collections))}
        return self.prefix.encode(), json.dumps({"type": "execute-snapshot", "data": data}).encode()

    def hear(self, notification: Any) -> None:
        aggregate = "Incremental Snapshot" if self.is_incremental else "Initial Snapshot"
        if not isinstance(notification, dict) or notification.get("aggregate_type") != aggregate:
            return
        kind, facts = notification.get("type"), notification.get("additional_data") or {}
        wanted = {name.lower() for name in self.collections}
        scanned, listed = (
            str(facts.get(name, "")).replace('"', "").lower()
            for name in ("scanned_collection", "data_collections")
        )
        # Notifications may be spread over partitions, so their order says nothing.
        if kind == "TABLE_SCAN_COMPLETED" and scanned in wanted:
            present = wanted & set(listed.split(",")) if listed else wanted
            self._rows = dict.fromkeys(present) | self._rows
            if facts.get("status") in ("SUCCEEDED", "EMPTY"):
                self._rows[scanned] = int(facts["total_rows_scanned"])
            else:
                self.failure = f"its scan ended as {facts.get('status')}"
        elif kind == "ABORTED":
            self.failure = "it was aborted"
