"""How Debezium names its topics."""

import re


def topic_name(*parts: str) -> str:
    """As Debezium makes it of a prefix, a schema and a table."""
    return re.sub(r"[^A-Za-z0-9._-]", "_", ".".join(parts))


def heartbeat_topics(topic: str) -> tuple[str, ...]:
    """Where this topic's connector may send heartbeats. Its prefix can have dots of its own."""
    parts = topic.split(".")
    prefixes = (".".join(parts[:end]) for end in range(1, len(parts) - 1))
    return tuple(f"__debezium-heartbeat.{prefix}" for prefix in prefixes)
