"""The embedded Kafka, schema registry and Kafka Connect."""

import base64
import subprocess
import tarfile
import uuid
import zipfile
from pathlib import Path

from pydantic import SecretStr

from coexist_platform.core.errors import CoexistError, Outage
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.artifacts import extract, fetch, unpacked
from coexist_platform.embedded.credentials import USER, credentials_of
from coexist_platform.embedded.java import (
    WITHOUT_MESSAGES,
    find_java,
    utf8_environment,
    write_log_settings,
    write_properties,
)
from coexist_platform.embedded.ports import HOST, accepts, answers, reserved_port
from coexist_platform.embedded.server import Server
from coexist_platform.io.atomic import replacing
from coexist_platform.io.settings import HttpSettings
from coexist_platform.project.project import Project
from coexist_platform.project.settings import KafkaSettings, RegistrySettings, SourceSettings

_COMPATIBLE_API = "/apis/ccompat/v7"
_SASL = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}
_PLAIN_LOGIN = "org.apache.kafka.common.security.plain.PlainLoginModule"
_BASIC_AUTH = "org.apache.kafka.connect.rest.basic.auth.extension"
_FROM_ENVIRONMENT = "org.apache.kafka.common.config.provider.EnvVarConfigProvider"
_REGISTRY_TOKEN = "COEXIST_REGISTRY_TOKEN"
_LOGGING = "-Dlog4j2.configurationFile=log4j2.properties"

CONNECTOR_CLIENTS = (
    "signal.consumer",
    "schema.history.internal.producer",
    "schema.history.internal.consumer",
)
"""The Kafka clients that a connector makes itself, which do not get the worker's settings."""


def resolve_source(project: Project, name: str) -> SourceSettings:
    """A source's settings, with the embedded servers' addresses where it names no Kafka."""
    source = project.source(name)
    if source.kafka:
        return source
    kafka, registry, connect = (
        Server.of(project, n).address for n in ("kafka", "registry", "connect")
    )
    if not kafka:
        raise Outage(
            f"Source {name}",
            "It uses the embedded Kafka, which is not running.",
            "Start it with `coexist up`, or describe your own Kafka in resources/.",
        )
    secrets = credentials_of(project)
    login = _SASL | {"sasl.username": USER, "sasl.password": secrets.kafka}
    source = source.but(kafka=KafkaSettings(bootstrap_servers=kafka, options=login))
    if registry and not source.registry:
        url = f"http://{registry}{_COMPATIBLE_API}"
        source = source.but(registry=RegistrySettings(url=url, token=SecretStr(secrets.registry)))
    if connect and not source.connect:
        password = SecretStr(secrets.connect)
        source = source.but(
            connect=HttpSettings(url=f"http://{connect}", username=USER, password=password)
        )
    return source


def connector_access(source: SourceSettings) -> dict[str, str]:
    """Authentication settings for an embedded connector. The secrets stay in the Connect worker."""
    settings = {f"{c}.{name}": value for c in CONNECTOR_CLIENTS for name, value in _SASL.items()}
    # A registry of the user's own must not be sent the embedded one's token.
    for side in () if source.registry else ("key", "value"):
        header = f"{side}.converter.apicurio.rest.request.headers.Authorization"
        settings[header] = f"Bearer ${{env:{_REGISTRY_TOKEN}}}"
    return settings


def start_kafka(project: Project, reporter: Reporter) -> None:
    java, jars, server = find_java(), fetch("kafka", reporter), Server.of(project, "kafka")
    command = java.command("384m", _LOGGING, "-cp", f"{jars}/*")
    with server.reserved_port() as port, reserved_port() as controller:
        settings = _kafka_settings(port, controller, credentials_of(project).kafka)
        write_properties(server.folder / "server.properties", settings)
        write_log_settings(server.folder)
        if not (server.folder / "data" / "meta.properties").exists():
            _format_kafka(command, server.folder)
        server.start([*command, "kafka.Kafka", "server.properties"], port, lambda: accepts(port))


def _kafka_settings(port: int, controller: int, password: str) -> dict[str, object]:
    login = f'{_kafka_login(password)} user_{USER}="{password}";'
    return {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@{HOST}:{controller}",
        "listeners": f"BROKER://{HOST}:{port},CONTROLLER://{HOST}:{controller}",
        "listener.security.protocol.map": "BROKER:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
        "listener.name.broker.plain.sasl.jaas.config": login,
        "listener.name.controller.plain.sasl.jaas.config": login,
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "sasl.mechanism.controller.protocol": "PLAIN",
        "inter.broker.listener.name": "BROKER",
        "controller.listener.names": "CONTROLLER",
        "log.dirs": "data",
        # Flush every record: there is no replica, and the source drops WAL that Kafka has acked.
        "log.flush.interval.messages": 1,
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.min.isr": 1,
        "group.initial.rebalance.delay.ms": 0,
        "log.cleaner.dedupe.buffer.size": 8 * 2**20,
        "message.max.bytes": 20 * 10**6,
    }


def _kafka_login(password: str) -> str:
    return f'{_PLAIN_LOGIN} required username="{USER}" password="{password}"'


def _format_kafka(java: list[str], folder: Path) -> None:
    cluster = base64.b32encode(uuid.uuid4().bytes).decode()[:21] + "A"
    tool = [*java, "kafka.tools.StorageTool", "format", "-t", cluster, "-c", "server.properties"]
    done = subprocess.run(
        tool, cwd=folder, env=utf8_environment(), capture_output=True, check=False
    )
    if done.returncode:
        cause = f"Kafka cannot format it: {done.stderr.decode(errors='replace')[:300]}"
        raise CoexistError(str(folder), cause, "Remove the folder, and try again.")


def start_registry(project: Project, reporter: Reporter) -> None:
    java, bundle, server = find_java(), fetch("registry", reporter), Server.of(project, "registry")

    def unpack(target: Path) -> None:
        with tarfile.open(next(bundle.glob("*.tar.gz"))) as archive:
            extract(archive, target)

    runner = next(unpacked(bundle, unpack).rglob("*-runner.jar"))
    secrets = credentials_of(project)
    with server.reserved_port() as port:
        command = java.command(
            "256m",
            f"-Dquarkus.http.host={HOST}",
            f"-Dquarkus.http.port={port}",
            "-Dquarkus.log.console.level=WARN",
            "-Dregistry.auth.enabled=true",
            # With no identity server, it checks tokens against this key.
            "-Dquarkus.oidc.auth-server-url=",
            f"-Dquarkus.oidc.public-key={secrets.registry_public_key}",
            # Only its APIs check the token, so its other pages are closed.
            "-Dquarkus.http.auth.permission.apis.paths=/apis/ccompat/*,/apis/registry/v2/*",
            "-Dquarkus.http.auth.permission.apis.policy=permit",
            "-Dquarkus.http.auth.permission.rest.paths=/*,/apis/registry/v2/system/*",
            "-Dquarkus.http.auth.permission.rest.policy=deny",
            # Kept in memory, schemas would be forgotten at a restart, and their ids used again.
            "-Dquarkus.datasource.jdbc.url=jdbc:h2:file:./schemas;WRITE_DELAY=0",
            *("-jar", str(runner)),
        )
        path, bearer = f"{_COMPATIBLE_API}/subjects", f"Bearer {secrets.registry}"
        server.start(command, port, lambda: answers(port, path, bearer))


def start_connect(project: Project, reporter: Reporter) -> None:
    java, server = find_java(), Server.of(project, "connect")
    jars, plugins = fetch("kafka", reporter), fetch("plugins", reporter)
    _announce_converter(plugins / "apicurio" / "manifest.jar")
    settings = {
        "bootstrap.servers": Server.of(project, "kafka").address,
        "key.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "offset.storage.file.filename": "offsets",
        "offset.flush.interval.ms": 5000,
        "producer.max.request.size": 20 * 10**6,
        "plugin.path": plugins,
        "plugin.discovery": "service_load",
        "rest.extension.classes": f"{_BASIC_AUTH}.BasicAuthSecurityRestExtension",
        "config.providers": "env",
        "config.providers.env.class": _FROM_ENVIRONMENT,
        "config.providers.env.param.allowlist.pattern": _REGISTRY_TOKEN,
        **{
            f"{to}{name}": value
            for to in ("", "producer.", "consumer.")
            for name, value in _SASL.items()
        },
    }
    secrets = credentials_of(project)
    write_log_settings(server.folder, pattern=WITHOUT_MESSAGES)
    write_properties(server.folder / "users.properties", {USER: secrets.connect})
    users = f'{_BASIC_AUTH}.PropertyFileLoginModule required file="users.properties"'
    (server.folder / "jaas.conf").write_text(
        f"KafkaConnect {{{users};}};\nKafkaClient {{{_kafka_login(secrets.kafka)};}};\n"
    )
    worker = ("org.apache.kafka.connect.cli.ConnectStandalone", "worker.properties")
    logins = "-Djava.security.auth.login.config=jaas.conf"
    # The auth extension is one release older, and needs that Kafka's classes for its version. They
    # come last on the class path, so that nothing else uses them.
    class_path = f"{jars}/*:{fetch('connect-auth', reporter)}/*"
    command = java.command("512m", _LOGGING, logins, "-cp", class_path, *worker)
    basic = f"Basic {base64.b64encode(f'{USER}:{secrets.connect}'.encode()).decode()}"
    with server.reserved_port() as port:
        settings["listeners"] = f"http://{HOST}:{port}"
        write_properties(server.folder / "worker.properties", settings)
        environment = {_REGISTRY_TOKEN: secrets.registry}
        server.start(command, port, lambda: answers(port, "/health", basic), environment)


def _announce_converter(path: Path) -> None:
    """Apicurio's jar lacks the manifest that spares Connect a scan of every class."""
    if not path.exists():
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        with replacing(path, draft) as out, zipfile.ZipFile(out, "w") as jar:
            name = "META-INF/services/org.apache.kafka.connect.storage.Converter"
            jar.writestr(name, "io.apicurio.registry.utils.converter.AvroConverter\n")
