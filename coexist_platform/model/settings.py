"""What the files in resources/ say."""

import re
from collections import Counter
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from coexist_platform.model.alert_settings import Channel
from coexist_platform.model.frozen import Frozen
from coexist_platform.model.units import Duration, Share, Size

DEFAULT_GROUP = "default"

_SHORTEST_KEY = 32
_BUCKET_PATH = r"(?a)s3a?://[a-z0-9][a-z0-9.-]+(/\w[\w.=-]*)*/?"
# A password with a slash in it can pass for a port and a path.
_HOLDS_PASSWORD = re.compile(r"(?i)^[\w+]+://[^/@]*:[^@]*@|(pass(wd|word)?|pwd|secret|token)=")


def as_property(written: object) -> object:
    if isinstance(written, bool):
        return str(written).lower()
    return ",".join(map(str, written)) if isinstance(written, list) else written


def _not_blank(written: object) -> object:
    """YAML reads `#text` as a comment and `&text` as an anchor, and either leaves no value."""
    if written is None:
        raise ValueError("It has no value. Quote one that starts with `#` or `&`, or leave it out.")
    return written


def _long_enough(key: SecretStr) -> SecretStr:
    if len(key) < _SHORTEST_KEY:
        raise ValueError(f"Use {_SHORTEST_KEY} characters or more, as from `openssl rand -hex 32`.")
    return key


def _http_url(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", url) or _HOLDS_PASSWORD.search(url):
        raise ValueError("Write `http(s)://host:port`, with credentials in their own keys.")
    return url.rstrip("/")


def _spark_url(url: str) -> str:
    if not re.fullmatch(r"sc://\S+", url):
        raise ValueError("Write the Spark Connect address as `sc://host:port`.")
    return url


def _database_url(url: str) -> str:
    if not re.fullmatch(r"[\w+]+://([^\s/@:]+@)?[^\s/@]*(/.*)?", url) or _HOLDS_PASSWORD.search(
        url
    ):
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


def _storage_path(path: str) -> str:
    if "://" in path and not re.fullmatch(_BUCKET_PATH, path):
        raise ValueError(
            "Give a folder, or `s3://bucket/prefix` in ASCII letters, digits and `._=-`."
        )
    return path


_Plain = str | float | bool
Property = Annotated[
    str, BeforeValidator(as_property, json_schema_input_type=_Plain | list[_Plain])
]
_Secret = Annotated[SecretStr | None, BeforeValidator(_not_blank)]
HttpUrl = Annotated[str, AfterValidator(_http_url)]
_GroupName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,49}$")]
SchemaIds = Literal["confluent", "apicurio_global_4", "apicurio_global_8"]


class KafkaSettings(Frozen):
    bootstrap_servers: Property
    options: dict[str, Property] = Field(default_factory=dict, repr=False)
    """librdkafka's properties, such as those for TLS and SASL."""


class HttpSettings(Frozen):
    url: HttpUrl
    username: str | None = None
    password: _Secret = None
    token: _Secret = None
    ca_file: str | None = None
    certificate_file: str | None = None
    key_file: str | None = None


class RegistrySettings(HttpSettings):
    ids: SchemaIds = "confluent"
    """What follows a message's zero byte. Guessing could fetch a valid but wrong schema."""


class ConnectorSettings(Frozen):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")] | None = None
    settings: dict[str, Property] = Field(default_factory=dict, repr=False)
    """Debezium's properties, for a connector that `coexist up` runs."""


class DatabaseSettings(Frozen):
    url: Annotated[str, AfterValidator(_database_url)]
    password: _Secret = None

    @property
    def plain_password(self) -> str | None:
        return self.password.get_secret_value() if self.password else None


class PostgresqlSettings(DatabaseSettings):
    url: Annotated[str, AfterValidator(_database_url), AfterValidator(_postgresql_url)]


class SourceSettings(Frozen):
    """How to reach one source system. Without `kafka`, it uses the embedded servers."""

    kafka: KafkaSettings | None = None
    registry: RegistrySettings | None = None
    connect: HttpSettings | None = None
    connector: ConnectorSettings = ConnectorSettings()
    database: DatabaseSettings | None = None
    max_slot_size: Size = 10 * 10**9
    unavailable_placeholder: str = "__debezium_unavailable_value"


class StorageSettings(Frozen):
    path: Annotated[str, AfterValidator(_storage_path)] = ".coexist"
    endpoint: HttpUrl | None = None
    """For a store that is not Amazon's."""
    region: str = "us-east-1"
    access_key: str | None = Field(default=None, repr=False)
    """Without it, credentials are found as AWS's own tools find them."""
    secret_key: _Secret = None
    old_versions: Literal["report", "remove"] = "report"
    """What an erasure does about those that a versioned bucket keeps."""
    group: str | None = None
    """The machine's group whose members may read the tables. By default only their owner may."""

    @property
    def is_bucket(self) -> bool:
        return "://" in self.path

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if bool(self.access_key) != bool(self.secret_key):
            raise ValueError("Give both `access_key` and `secret_key`, or neither.")
        if (self.endpoint or self.access_key) and not self.is_bucket:
            raise ValueError("These are a bucket's settings. Write `path: s3://bucket/prefix`.")
        return self


class SparkSettings(Frozen):
    remote: Annotated[str, AfterValidator(_spark_url)] | None = Field(default=None, repr=False)
    project: str | None = None
    """Where its executors find this project. They then decode large tables for proofs."""
    memory: Annotated[Size, Field(ge=512 * 2**20)] = 2 * 2**30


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
    key: Annotated[_Secret, AfterValidator(_long_enough)] = None
    """For the suppression list and the receipts. By default one is made, in .coexist/."""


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


class Settings(Frozen):
    sources: dict[str, SourceSettings] = Field(default_factory=dict)
    storage: StorageSettings = StorageSettings()
    spark: SparkSettings = SparkSettings()
    ingest: IngestSettings = IngestSettings()
    ledger: LedgerSettings = LedgerSettings()
    dagster: DagsterSettings = DagsterSettings()
    erasure: ErasureSettings = ErasureSettings()
    baseline: BaselineSettings | None = None
    alerts: dict[str, Channel] = Field(default_factory=dict)
