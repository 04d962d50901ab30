"""A project's connections to its sources."""

from collections.abc import Sequence
from threading import Lock
from typing import Self

from coexist_platform.core.errors import CoexistError, Outage
from coexist_platform.core.records import TopicExtent
from coexist_platform.core.schemas import SchemaId, SchemaStore
from coexist_platform.embedded.server import Server
from coexist_platform.embedded.streaming import resolve_source
from coexist_platform.project.project import Project
from coexist_platform.project.settings import DatabaseSettings, SourceSettings
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.connect import Connector
from coexist_platform.sources.debezium.connector_settings import database_of
from coexist_platform.sources.debezium.decoder import Decoder
from coexist_platform.sources.debezium.payloads import Payloads
from coexist_platform.sources.kafka.cluster import Cluster
from coexist_platform.sources.kafka.registry import Registry

TopicState = TopicExtent | CoexistError | None
"""A table's topic as last seen; why it could not be seen; or None if it does not exist."""


class Sources:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._clusters: dict[str, Cluster] = {}
        self._lock = Lock()

    def settings(self, source: str) -> SourceSettings:
        return resolve_source(self.project, source)

    def database(self, source: str) -> DatabaseSettings | None:
        """From resources/, or else from its embedded connector's settings."""
        given = self.project.source(source)
        if given.database or given.kafka:
            return given.database
        if "database.hostname" in given.connector.settings:
            return database_of(given.connector.settings)
        connector = self.connector(source) if Server.of(self.project, "connect").address else None
        return database_of(connector.settings()) if connector else None

    def connector(self, source: str) -> Connector | None:
        given, connector = self.project.source(source), Connector.of(source, self.settings(source))
        if connector is None or given.connect or given.connector.settings:
            return connector
        # No connector is configured, so something else may be producing this source's topics.
        return connector if connector.exists() else None

    def has_kafka(self, source: str) -> bool:
        """False while the embedded one is switched off."""
        return bool(self.project.source(source).kafka or Server.of(self.project, "kafka").address)

    def cluster(self, source: str) -> Cluster:
        kafka = self.settings(source).kafka
        assert kafka is not None
        with self._lock:
            if (known_as := kafka.model_dump_json()) not in self._clusters:
                self._clusters[known_as] = Cluster(kafka)
            return self._clusters[known_as]

    def look(self, specs: Sequence[TableSpec]) -> dict[str, TopicState]:
        """The topic of each stream that has one, with one round of questions to each source."""
        seen: dict[str, TopicState] = {}
        specs = [spec for spec in specs if spec.source.topic]
        for source in dict.fromkeys(spec.source_name for spec in specs):
            topics = {
                spec.stream_name: spec.source.topic for spec in specs if spec.source_name == source
            }
            try:
                extents = self.cluster(source).extents(topics.values())
                seen |= {table: extents.get(topic) for table, topic in topics.items()}
            except CoexistError as error:
                seen |= dict.fromkeys(topics, error)
        return seen

    def payloads(
        self, source: str, schemas: SchemaStore | None = None, topic: str = ""
    ) -> Payloads:
        registry = self.project.source(source).registry
        ids = registry.ids if registry else "confluent"
        return Payloads(schemas or _SourceRegistry(self, source, topic), ids)

    def decoder(self, spec: TableSpec, schemas: SchemaStore | None = None) -> Decoder:
        return Decoder(
            spec,
            self.payloads(spec.source_name, schemas, spec.source.topic),
            self.project.source(spec.source_name).placeholder,
            self.project.settings.ingest.max_record_size,
        )

    def close(self) -> None:
        while self._clusters:
            self._clusters.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _SourceRegistry:
    """Finds the registry only when a schema is needed, since JSON needs none."""

    def __init__(self, sources: Sources, source: str, topic: str) -> None:
        self._topic = topic
        self._sources = sources
        self._source = source

    def fetch(self, schema_id: SchemaId) -> list[str]:
        configured = self._sources.project.source(self._source).registry
        settings = configured or self._sources.settings(self._source).registry
        if settings is None:
            raise Outage(
                f"Source {self._source}",
                "It sends Avro, but has no schema registry to read it with.",
                f"Add `registry: {{url: ...}}` under `sources.{self._source}` in resources/.",
            )
        return Registry(settings).fetch(schema_id, self._topic)
