"""How Debezium names its topics."""

import re


def topic_name(*parts: str) -> str:
    """As Debezium makes it of a prefix, a schema and a table."""
    return re.sub(r"[^A-Za-z0-9._-]", "_", ".".join(parts))


def heartbeat_topics(topic: str) -> tuple[str, ...]:
    """Where this topic's connector may send heartbeats."""
    return tuple(f"__debezium-heartbeat.{prefix}" for prefix in _prefixes(topic))


def transaction_topics(topic: str, server: str) -> tuple[str, ...]:
    """Where it may send transaction metadata. `server` is its prefix, if that is known."""
    return tuple(f"{prefix}.transaction" for prefix in ([server] if server else _prefixes(topic)))


def _prefixes(topic: str) -> list[str]:
    """A prefix can have dots of its own."""
    parts = topic.split(".")
    return [".".join(parts[:end]) for end in range(1, len(parts) - 1)]
