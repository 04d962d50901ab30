"""The settings of a connector that we run, and the database that a connector's settings name."""

import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from pydantic import SecretStr

from coexist_platform.embedded.streaming import CONNECTOR_CLIENTS
from coexist_platform.project.settings import USUAL_PLACEHOLDER, DatabaseSettings, SourceSettings

_PORTS = {"postgresql": 5432, "mysql": 3306, "mariadb": 3306}
_CLASSES = {
    "postgres": "postgresql.PostgresConnector",
    "mysql": "mysql.MySqlConnector",
    "mariadb": "mariadb.MariaDbConnector",
}
_AVRO = "io.apicurio.registry.utils.converter.AvroConverter"
_IAM = {
    "security.protocol": "SASL_SSL",
    "sasl.mechanism": "AWS_MSK_IAM",
    "sasl.jaas.config": "software.amazon.msk.auth.iam.IAMLoginModule required;",
    "sasl.client.callback.handler.class": "software.amazon.msk.auth.iam.IAMClientCallbackHandler",
}


def database_of(settings: Mapping[str, str]) -> DatabaseSettings | None:
    """The database that a connector reads, if its kind needs no driver beyond ours."""
    kinds = (kind for kind in _PORTS if kind in settings.get("connector.class", ""))
    kind = next(kinds, None)
    if not (kind and settings.get("database.hostname") and settings.get("database.user")):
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
        "database.password": database.plain_password or "",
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
        "provide.transaction.metadata": "true",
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
        defaults["include.unknown.datatypes"] = "true"
    else:
        defaults |= {"bigint.unsigned.handling.mode": "precise", "enable.time.adjuster": "false"}
        defaults["schema.history.internal.kafka.bootstrap.servers"] = kafka
        defaults["schema.history.internal.kafka.topic"] = f"{prefix}.schema-history"
    if source.placeholder != USUAL_PLACEHOLDER:
        defaults["unavailable.value.placeholder"] = source.placeholder
    if source.kafka.aws_iam:
        defaults |= {
            f"{c}.{name}": value for c in CONNECTOR_CLIENTS for name, value in _IAM.items()
        }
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
