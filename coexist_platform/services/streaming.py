"""The embedded Kafka, schema registry and Kafka Connect."""

import base64
import subprocess
import tarfile
import uuid
import zipfile
from pathlib import Path

from coexist_platform.model.errors import CoexistError, Outage
from coexist_platform.model.project import Project
from coexist_platform.model.reporting import Reporter
from coexist_platform.model.settings import (
    HttpSettings,
    KafkaSettings,
    RegistrySettings,
    SourceSettings,
)
from coexist_platform.services.artifacts import extract, fetch, unpacked
from coexist_platform.services.java import (
    find_java,
    utf8_environment,
    write_log_settings,
    write_properties,
)
from coexist_platform.services.ports import HOST, accepts, answers, reserved_port
from coexist_platform.services.server import Server
from coexist_platform.storage.drafts import replacing

_COMPATIBLE_API = "/apis/ccompat/v7"
_LOGGING = "-Dlog4j2.configurationFile=log4j2.properties"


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
    embedded_registry = RegistrySettings(url=f"http://{registry}{_COMPATIBLE_API}")
    return source.but(
        kafka=KafkaSettings(bootstrap_servers=kafka),
        registry=source.registry or (embedded_registry if registry else None),
        connect=source.connect or (HttpSettings(url=f"http://{connect}") if connect else None),
    )


def start_kafka(project: Project, reporter: Reporter) -> None:
    java, jars, server = find_java(), fetch("kafka", reporter), Server.of(project, "kafka")
    command = java.command("384m", _LOGGING, "-cp", f"{jars}/*")
    with server.reserved_port() as port, reserved_port() as controller:
        write_properties(server.folder / "server.properties", _kafka_settings(port, controller))
        write_log_settings(server.folder)
        if not (server.folder / "data" / "meta.properties").exists():
            _format_kafka(command, server.folder)
        server.start([*command, "kafka.Kafka", "server.properties"], port, lambda: accepts(port))


def _kafka_settings(port: int, controller: int) -> dict[str, object]:
    return {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@{HOST}:{controller}",
        "listeners": f"PLAINTEXT://{HOST}:{port},CONTROLLER://{HOST}:{controller}",
        "controller.listener.names": "CONTROLLER",
        "log.dirs": "data",
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.min.isr": 1,
        "group.initial.rebalance.delay.ms": 0,
        "log.cleaner.dedupe.buffer.size": 8 * 2**20,
        "message.max.bytes": 20 * 10**6,
    }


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
    with server.reserved_port() as port:
        command = java.command(
            "256m",
            f"-Dquarkus.http.host={HOST}",
            f"-Dquarkus.http.port={port}",
            "-Dquarkus.log.console.level=WARN",
            # Kept in memory, schemas would be forgotten at a restart, and their ids used again.
            "-Dquarkus.datasource.jdbc.url=jdbc:h2:file:./schemas;WRITE_DELAY=0",
            *("-jar", str(runner)),
        )
        server.start(command, port, lambda: answers(port, f"{_COMPATIBLE_API}/subjects"))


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
    }
    write_log_settings(server.folder)
    worker = ("org.apache.kafka.connect.cli.ConnectStandalone", "worker.properties")
    command = java.command("512m", _LOGGING, "-cp", f"{jars}/*", *worker)
    with server.reserved_port() as port:
        settings["listeners"] = f"http://{HOST}:{port}"
        write_properties(server.folder / "worker.properties", settings)
        server.start(command, port, lambda: answers(port, "/health"))


def _announce_converter(path: Path) -> None:
    """Apicurio's jar lacks the manifest that spares Connect a scan of every class."""
    if not path.exists():
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        with replacing(path, draft) as out, zipfile.ZipFile(out, "w") as jar:
            name = "META-INF/services/org.apache.kafka.connect.storage.Converter"
            jar.writestr(name, "io.apicurio.registry.utils.converter.AvroConverter\n")
