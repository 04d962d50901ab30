"""Kafka Connect's REST interface, and the settings we give a connector that we run."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from pydantic import SecretStr

from coexist_platform.config.http import request
from coexist_platform.model.errors import CoexistError, Outage
from coexist_platform.model.settings import DatabaseSettings, HttpSettings, SourceSettings

_WHAT = "Kafka Connect"
_PORTS = {"postgresql": 5432, "mysql": 3306, "mariadb": 3306}
_CLASSES = {
    "postgres": "postgresql.PostgresConnector",
    "mysql": "mysql.MySqlConnector",
    "mariadb": "mariadb.MariaDbConnector",
}
_AVRO = "io.apicurio.registry.utils.converter.AvroConverter"


class Connector:
    def __init__(self, server: HttpSettings, name: str) -> None:
        self.name = name
        self._server = server

    @classmethod
    def of(cls, source_name: str, source: SourceSettings) -> "Connector | None":
        if source.connect is None:
            return None
        return cls(source.connect, source.connector.name or re.sub(r"[^\w.-]", "_", source_name))

    def exists(self) -> bool:
        return request(self._server, _WHAT, f"/connectors/{self.name}").status_code != 404

    def settings(self) -> dict[str, str]:
        return dict(self._get("config"))

    def failure(self) -> str | None:
        """Why it is not running. Its stack trace is left out, since that can quote a row."""
        status = self._get("status")
        for part in (status["connector"], *(status["tasks"] or [{"state": "WITHOUT TASKS"}])):
            if part["state"] != "RUNNING":
                names = re.findall(r"\b[A-Z]\w*Exception\b", part.get("trace") or "")
                return str(part["state"]).lower() + (f" ({names[-1]})" if names else "")
        return None

    def configure(self, settings: Mapping[str, str]) -> None:
        path = f"/connectors/{self.name}/config"
        response = request(self._server, _WHAT, path, "PUT", dict(settings))
        if not response.is_success:
            message = response.json().get("message", "").partition("You can also find")[0]
            for name, value in settings.items():
                if value and re.search("password|secret|jaas", name):
                    message = message.replace(value, "***")
            cause = f"Kafka Connect refuses it: {' '.join(message.split())[:400].rstrip('.')}."
            raise CoexistError(f"Connector {self.name}", cause, "Correct its `settings`.")

    def restart_what_failed(self) -> None:
        path = f"/connectors/{self.name}/restart?includeTasks=true&onlyFailed=true"
        request(self._server, _WHAT, path, "POST")

    def remove(self) -> None:
        request(self._server, _WHAT, f"/connectors/{self.name}", "DELETE")

    def _get(self, part: str) -> Any:
        response = request(self._server, _WHAT, f"/connectors/{self.name}/{part}")
        if not response.is_success or "json" not in response.headers.get("content-type", ""):
            cause = f"It has no connector `{self.name}`."
            remedy = "Set `connector: {name: ...}` under the source in resources/."
            raise Outage(f"{_WHAT} at {self._server.url}", cause, remedy)
        return response.json()


def topic_name(*parts: str) -> str:
    """As Debezium makes it of a prefix, a schema and a table."""
    return re.sub(r"[^A-Za-z0-9._-]", "_", ".".join(parts))


def heartbeat_topics(topic: str) -> tuple[str, ...]:
    """Where this topic's connector may send heartbeats. Its prefix can have dots of its own."""
    parts = topic.split(".")
    prefixes = (".".join(parts[:end]) for end in range(1, len(parts) - 1))
    return tuple(f"__debezium-heartbeat.{prefix}" for prefix in prefixes)


def database_of(settings: Mapping[str, str]) -> DatabaseSettings | None:
    """The database that a connector reads, if its kind needs no driver beyond ours."""
    kinds = (kind for kind in _PORTS if kind in settings.get("connector.class", ""))
    if (kind := next(kinds, None)) is None:
        return None
    user, name = (
        quote(settings.get(f"database.{part}", ""), safe="") for part in ("user", "dbname")
    )
    server = f"{settings['database.hostname']}:{settings.get('database.port', _PORTS[kind])}"
    password = SecretStr(settings.get("database.password", ""))
    return DatabaseSettings(url=f"{kind}://{user}@{server}/{name}", password=password)


def connection_settings(database: DatabaseSettings | None) -> dict[str, str]:
    """The other way round. Empty for a kind of database that has no connector here."""
    url = urlsplit(database.url if database else "")
    kind = url.scheme.partition("+")[0].replace("postgresql", "postgres")
    if not database or kind not in _CLASSES:
        return {}
    settings = {
        "connector.class": f"io.debezium.connector.{_CLASSES[kind]}",
        "database.hostname": url.hostname or "localhost",
        "database.port": str(url.port or _PORTS.get(kind, 5432)),
        "database.user": unquote(url.username or ""),
        "database.password": database.password.get_secret_value() if database.password else "",
    }
    if kind != "postgres":
        return settings
    tls = {f"database.{n}": value for n, value in parse_qsl(url.query) if n.startswith("ssl")}
    return settings | {"database.dbname": unquote(url.path[1:])} | tls


def publication_name(source: str) -> str:
    return re.sub(r"[^a-z0-9]", "_", f"coexist_{source}".lower())


def with_safe_defaults(name: str, source: SourceSettings) -> dict[str, str]:
    """The user's settings, over defaults that lose nothing and let a table be sent again."""
    assert source.kafka
    given = connection_settings(source.database) | source.connector.settings
    kafka = source.kafka.bootstrap_servers
    prefix = given.get("topic.prefix", name)
    defaults = {
        "topic.prefix": prefix,
        "poll.interval.ms": "50",
        "heartbeat.interval.ms": "10000",
        "skipped.operations": "none",
        "event.converting.failure.handling.mode": "fail",
        "schema.name.adjustment.mode": "avro",
        "field.name.adjustment.mode": "avro_unicode",
        "topic.creation.default.replication.factor": "1",
        "topic.creation.default.partitions": "1",
        "signal.enabled.channels": "kafka",
        "signal.kafka.topic": f"{prefix}.signals",
        "signal.kafka.groupId": f"{prefix}.signals",
        "signal.kafka.bootstrap.servers": kafka,
        "notification.enabled.channels": "sink",
        "notification.sink.topic.name": f"{prefix}.notifications",
    }
    if "postgresql" in given.get("connector.class", ""):
        identifier = publication_name(name)
        defaults |= {"plugin.name": "pgoutput", "slot.name": identifier}
        defaults |= {"publication.name": identifier, "interval.handling.mode": "string"}
    else:
        defaults |= {"bigint.unsigned.handling.mode": "precise", "enable.time.adjuster": "false"}
        defaults["schema.history.internal.kafka.bootstrap.servers"] = kafka
        defaults["schema.history.internal.kafka.topic"] = f"{prefix}.schema-history"
    for side in ("key.converter", "value.converter"):
        defaults |= _converter(side, given.get(side, _AVRO), source)
    return defaults | given


def _converter(side: str, converter: str, source: SourceSettings) -> dict[str, str]:
    if converter != _AVRO or not source.registry:
        return {f"{side}.replace.null.with.default": "false"}
    registry = {
        "url": source.registry.url.partition("/apis/")[0] + "/apis/registry/v2",
        "auto-register": "true",
        "headers.enabled": "false",
        "as-confluent": "true",
        "use-id": "contentId",
    }
    return {side: _AVRO} | {f"{side}.apicurio.registry.{k}": v for k, v in registry.items()}
