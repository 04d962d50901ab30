"""The model of the settings files in resources/."""

import re
from collections import Counter
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from coexist_platform.core.frozen import Frozen
from coexist_platform.core.names import Names
from coexist_platform.core.units import Duration, Share, Size, Whole
from coexist_platform.io.settings import HOLDS_PASSWORD, HttpSettings, Secret, StorageSettings
from coexist_platform.project.alert_settings import Channel

DEFAULT_GROUP = "default"
USUAL_PLACEHOLDER = "__debezium_unavailable_value"

_SHORTEST_KEY = 32


def as_property(written: object) -> object:
    if isinstance(written, bool):
        return str(written).lower()
    return ",".join(map(str, written)) if isinstance(written, list) else written


def _long_enough(key: SecretStr) -> SecretStr:
    if len(key) < _SHORTEST_KEY:
        raise ValueError(f"Use {_SHORTEST_KEY} characters or more, as from `openssl rand -hex 32`.")
    return key


def _spark_url(url: str) -> str:
    if not re.fullmatch(r"sc://\S+", url):
        raise ValueError("Write the Spark Connect address as `sc://host:port`.")
    return url


def _database_url(url: str) -> str:
    if not re.fullmatch(r"[\w+]+://([^\s/@:]+@)?[^\s/@]*(/.*)?", url) or HOLDS_PASSWORD.search(url):
        raise ValueError(
            "Write an address such as `postgresql://user@host:port/name`, with `password` as its "
            "own key."
        )
    return url


def _postgresql_url(url: str) -> str:
    if not re.fullmatch(r"postgres(ql)?://([^/@]+@)?(\[[\w:]+]|[^/:]*)(:\d{1,5})?(/.*)?", url):
        raise ValueError("Write PostgreSQL's address, as `postgresql://user@host:port/name`.")
    return url


def _apart(groups: dict[str, list[str]]) -> dict[str, list[str]]:
    counts = Counter(table for tables in groups.values() for table in set(tables))
    for table in (table for table, times in counts.items() if times > 1):
        raise ValueError(f"`{table}` is in several groups. Keep it in one.")
    return groups


_Plain = str | float | bool
Property = Annotated[
    str, BeforeValidator(as_property, json_schema_input_type=_Plain | list[_Plain])
]
_GroupName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,49}$")]
_Namespace = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,99}$")]
SchemaIds = Literal["confluent", "apicurio_global_4", "apicurio_global_8"]


class AwsIamSettings(Frozen):
    """Amazon MSK's IAM. Without `profile` or `role_arn`, AWS's usual credentials are used."""

    region: Annotated[str, Field(pattern=r"^[a-z0-9-]+$")]
    profile: str | None = None
    role_arn: str | None = None

    @model_validator(mode="after")
    def _one_identity(self) -> Self:
        if self.profile and self.role_arn:
            raise ValueError("Give `profile` or `role_arn`, and not both.")
        return self


class KafkaSettings(Frozen):
    bootstrap_servers: Property
    aws_iam: AwsIamSettings | None = None
    options: dict[str, Property] = Field(default_factory=dict, repr=False)
    """librdkafka's properties, such as those for TLS and SASL."""
    delete_records: bool = False
    """Whether an erasure may delete the records that every consumer has read."""

    @model_validator(mode="after")
    def _has_own_group(self) -> Self:
        if self.delete_records and "group.id" not in self.options:
            raise ValueError(
                "With `delete_records`, give `options` a `group.id` of this project's own. "
                "Another project with the default one could lose records that it has not read."
            )
        return self


class RegistrySettings(HttpSettings):
    ids: SchemaIds = "confluent"
    """The schema id format after the magic byte. Guessing could fetch a valid but wrong schema."""
    context: Annotated[str, Field(pattern=r"^[\w.-]+$")] | None = None
    """Needed only where several contexts have a topic's subjects, or none is named after it."""


class ConnectorSettings(Frozen):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")] | None = None
    settings: dict[str, Property] = Field(default_factory=dict, repr=False)
    """Debezium's properties, for a connector that `coexist up` runs."""
    only_approved: bool = False
    """Whether that connector captures just the approved tables."""


class DatabaseSettings(Frozen):
    url: Annotated[str, AfterValidator(_database_url)]
    password: Secret = None

    @property
    def plain_password(self) -> str | None:
        return self.password.get_secret_value() if self.password else None


class PostgresqlSettings(DatabaseSettings):
    url: Annotated[str, AfterValidator(_database_url), AfterValidator(_postgresql_url)]


class WriteBackSettings(Frozen):
    database: DatabaseSettings | None = None
    """For `write_back: sql`: an account apart from the one that reads."""
    max_changes_per_second: Annotated[Whole, Field(ge=1)] = 20_000
    """For each table."""
    max_deletes_per_hour: Annotated[Whole, Field(ge=0)] | None = None
    """For each table. By default 1% of its rows, and at least 100."""


class SourceSettings(Frozen):
    """How to reach one source system. Without `kafka`, it uses the embedded servers."""

    kafka: KafkaSettings | None = None
    registry: RegistrySettings | None = None
    connect: HttpSettings | None = None
    connector: ConnectorSettings = ConnectorSettings()
    database: DatabaseSettings | None = None
    write_back: WriteBackSettings = WriteBackSettings()
    max_slot_size: Size | None = None
    unavailable_placeholder: str = USUAL_PLACEHOLDER

    @property
    def has_embedded_connector(self) -> bool:
        return bool(self.connector.settings) and not self.kafka

    @property
    def has_connector(self) -> bool:
        """Whether a Kafka Connect, embedded or not, can be asked for its connector's settings."""
        return bool(self.connect) or self.has_embedded_connector

    @property
    def placeholder(self) -> str:
        """What stands for an unchanged large value."""
        own = None if self.kafka else self.connector.settings.get("unavailable.value.placeholder")
        return own or self.unavailable_placeholder


class SparkSettings(Frozen):
    remote: Annotated[str, AfterValidator(_spark_url)] | None = Field(default=None, repr=False)
    project: str | None = None
    """This project's path on the executors. If set, they scan large tables to verify erasures."""
    memory: Annotated[Size, Field(ge=512 * 2**20)] = 2 * 2**30
    database: _Namespace | None = None
    """A database in Spark's catalog, in which the tables are entered by name."""


class CatalogSettings(Frozen):
    """An Iceberg catalog, in which the Iceberg views are kept registered."""

    namespace: _Namespace = "register"
    properties: dict[str, Property] = Field(repr=False)
    """pyiceberg's, such as `type`, `uri` and `credential`."""

    @field_validator("properties")
    @classmethod
    def _has_type(cls, properties: dict[str, str]) -> dict[str, str]:
        if properties.get("type") not in ("rest", "glue", "hive", "sql"):
            raise ValueError("Give it a `type`: rest, glue, hive or sql.")
        return properties


class IngestSettings(Frozen):
    batch_size: Annotated[Size, Field(ge=1)] = 16 * 10**6
    max_record_size: Annotated[Size, Field(ge=1)] = 16 * 10**6
    concurrent_tables: Annotated[int, Field(ge=1, le=64)] = 3
    groups: Annotated[dict[_GroupName, list[str]], AfterValidator(_apart)] = Field(
        default_factory=dict
    )
    """Tables that Dagster ingests in a run of their own. The rest are the group `default`."""

    @property
    def group_names(self) -> list[str]:
        return list(dict.fromkeys([DEFAULT_GROUP, *self.groups]))

    def group_of(self, table: str) -> str:
        return next((name for name, its in self.groups.items() if table in its), DEFAULT_GROUP)


class LedgerSettings(Frozen):
    database: PostgresqlSettings | None = None
    """By default it is a SQLite file in .coexist/."""


class DagsterSettings(Frozen):
    history: Duration = timedelta(days=14)
    database: PostgresqlSettings | None = None


class ErasureSettings(Frozen):
    key: Annotated[Secret, AfterValidator(_long_enough)] = None
    """The key for the suppression list and receipts. By default, generated in .coexist/."""


class SqlSettings(Frozen):
    memory: Annotated[Size, Field(ge=32 * 10**6)] = 2 * 10**9
    """For each query. Beyond it, DuckDB spills to disk."""


class BaselineSettings(Frozen):
    """Today's three numbers, for `coexist report` to show beside the tables' own."""

    name: str = "Today"
    age: Duration | None = None
    rewritten: Share | None = None
    deletion: Duration | None = None

    def facts(self) -> dict[str, object]:
        return {
            "name": self.name,
            "age_seconds": self.age.total_seconds() if self.age else None,
            "share_per_day": self.rewritten,
            "deletion_seconds": self.deletion.total_seconds() if self.deletion else None,
        }


class AgentGrant(Frozen):
    tables: dict[str, Names] = Field(default_factory=dict)
    """For each table, the columns that the agent may read, beside the key. `*` is all of them."""


class Settings(Frozen):
    sources: dict[str, SourceSettings] = Field(default_factory=dict)
    storage: StorageSettings = StorageSettings()
    spark: SparkSettings = SparkSettings()
    ingest: IngestSettings = IngestSettings()
    ledger: LedgerSettings = LedgerSettings()
    dagster: DagsterSettings = DagsterSettings()
    erasure: ErasureSettings = ErasureSettings()
    sql: SqlSettings = SqlSettings()
    catalog: CatalogSettings | None = None
    baseline: BaselineSettings | None = None
    alerts: dict[str, Channel] = Field(default_factory=dict)
    agents: dict[str, AgentGrant] = Field(default_factory=dict)
