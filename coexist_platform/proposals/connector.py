"""The files that set Debezium up for a source's tables: its settings, and SQL for the database."""

import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from coexist_platform.core.names import safe_name
from coexist_platform.project.settings import SourceSettings
from coexist_platform.proposals.drafts import comment, inline
from coexist_platform.proposals.from_database import Survey
from coexist_platform.sources.databases.capture import Step, quoted, setup_steps, slot_name
from coexist_platform.sources.databases.catalogue import Relation, TableName
from coexist_platform.sources.databases.connection import SourceDatabase
from coexist_platform.sources.debezium.connector_settings import (
    connection_settings,
    publication_name,
    with_safe_defaults,
)
from coexist_platform.sources.debezium.filters import pattern, with_wanted

_JSON = "org.apache.kafka.connect.json.JsonConverter"
_CONFLUENT = "io.confluent.connect.avro.AvroConverter"
_SIDES = ("key.converter", "value.converter")
_ONLY_APPROVED = "No other table reaches Kafka, and no column that a table excludes."
_OVERRIDES = "snapshot.select.statement.overrides"
_WHY = {
    "publication.autocreate.mode": "The SQL makes the publication. One for all tables would make "
    "the database refuse updates to those without a key.",
    "include.unknown.datatypes": "A column of a type that Debezium does not know is sent as bytes.",
    "decimal.handling.mode": "In any other exact mode, one NaN or infinity stops the connector.",
    "datatype.propagate.source.type": "So that those texts are stored as decimals.",
    "slot.name": "Another database of this server has a slot of the usual name.",
    "read.only": "So that a table can be backfilled while the others flow.",
    "message.key.columns": "For tables that have a unique index and no primary key.",
    _OVERRIDES: "A plain SELECT of these would round a FLOAT, or read the tables that inherit.",
    "key.converter": "Some columns allow NULL and have a default, which Apicurio's Avro converter "
    "would send in its place.",
}


@dataclass(frozen=True)
class Captured:
    key: Sequence[str]
    exclude: Sequence[str]
    is_shared: bool = False
    """Whether its register table has another source too."""


@dataclass(frozen=True)
class Capture:
    """How to get a source's tables into Kafka."""

    settings: Mapping[str, str]
    """Without the password."""
    steps: Sequence[Step]
    files: Mapping[str, str]


def password_variable(source: str) -> str:
    return f"{safe_name(source).upper()}_PASSWORD"


def plan_capture(
    name: str,
    source: SourceSettings,
    database: SourceDatabase,
    survey: Survey,
    tables: Mapping[TableName, Captured],
    prefix: str,
    has_drafted: Callable[[str], bool],
    grants: Sequence[Step] = (),
) -> Capture:
    chosen = {"topic.prefix": prefix} | _keys(survey, tables)
    if database.kind == "postgresql":
        chosen |= _for_postgresql(name, survey, tables)
        chosen |= {"read.only": "true"} if database.version >= (13,) else {}
        if (slot := slot_name(database, publication_name(name))) != publication_name(name):
            chosen["slot.name"] = slot
    else:
        # Any id works, provided that no other server or replica uses it.
        chosen["database.server.id"] = str(10**6 + zlib.crc32(name.encode()) % 10**9)
        chosen["schema.history.internal.store.only.captured.databases.ddl"] = "true"
        chosen["database.include.list"] = ",".join(sorted({pattern(t.schema) for t in tables}))
        chosen |= _overrides({t: _exact_floats(survey.relations[t]) for t in tables})
        if database.is_mariadb:
            chosen["connector.class"] = "io.debezium.connector.mariadb.MariaDbConnector"
    chosen |= _converters(source, any(survey.relations[t].has_nullable_default for t in tables))
    stem = f"resources/{safe_name(name)}"
    shared = [table for table, its in tables.items() if its.is_shared]
    steps = [*setup_steps(database, list(tables), publication_name(name), shared), *grants]
    files = {f"{stem}.sql": _sql_text(steps)}
    ours = f"{stem}.connector.yaml"
    if not source.kafka and ("connector" not in source.model_fields_set or has_drafted(ours)):
        return Capture(chosen, steps, files | {ours: _yaml_text(name, chosen)})
    chosen = with_wanted(chosen, {str(t): its.exclude for t, its in tables.items()}, only=True)
    whole = connection_settings(source.database) | chosen
    if source.kafka:
        # Without the source's own connector settings, which may hold secrets.
        connector = source.connector.but(settings=chosen)
        whole = with_safe_defaults(name, source.but(connector=connector))
        whole["topic.creation.default.replication.factor"] = "-1"
        whole = {n: value for n, value in whole.items() if _applies(n, whole)}
    whole["database.password"] = f"${{env:{password_variable(name)}}}"
    document = {"name": source.connector.name or safe_name(name), "config": whole}
    text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    return Capture(whole, steps, files | {f"{stem}.connector.json": text})


def _keys(survey: Survey, tables: Mapping[TableName, Captured]) -> dict[str, str]:
    # Left to itself, Debezium would key these by whichever unique index comes first.
    keyed = [
        f"{pattern(str(table))}:{','.join(map(pattern, its.key))}"
        for table, its in tables.items()
        if its.key and survey.relations[table].unique and not survey.relations[table].primary_key
    ]
    return {"message.key.columns": ";".join(keyed)} if keyed else {}


def _for_postgresql(
    name: str, survey: Survey, tables: Mapping[TableName, Captured]
) -> dict[str, str]:
    settings = {
        "publication.autocreate.mode": "disabled",
        "publication.name": publication_name(name),
        "include.unknown.datatypes": "true",
        "decimal.handling.mode": "string",
        "datatype.propagate.source.type": ",".join(
            rf'.+\."?_?{pattern(type_)}"?'
            for type_ in ("numeric", "money", *survey.traits.numeric_domains)
        ),
    }
    parents = (table for table in tables if table in survey.traits.inherited)
    return settings | _overrides({t: f"SELECT * FROM ONLY {quoted(*t)}" for t in parents})


def _exact_floats(relation: Relation) -> str | None:
    """MySQL prints six digits of a FLOAT. Of two columns with one name, Debezium takes the last."""
    names = (_backquoted(name) for name in relation.floats)
    exact = "".join(f", {name} + 0e0 AS {name}" for name in names)
    return f"SELECT *{exact} FROM {_backquoted(*relation.table)}" if exact else None


def _backquoted(*names: str) -> str:
    return ".".join("`" + name.replace("`", "``") + "`" for name in names)


def _overrides(queries: Mapping[TableName, str | None]) -> dict[str, str]:
    given = {str(table): query for table, query in queries.items() if query}
    settings = {f"{_OVERRIDES}.{table}": query for table, query in given.items()}
    return {_OVERRIDES: ",".join(given)} | settings if given else {}


def _converters(source: SourceSettings, has_nullable_defaults: bool) -> dict[str, str]:
    if source.kafka and source.registry and "/apis/" not in source.registry.url:
        options = {"": _CONFLUENT, ".schema.registry.url": source.registry.url}
        options[".ignore.default.for.nullables"] = "true"
        return {side + option: value for side in _SIDES for option, value in options.items()}
    if has_nullable_defaults or (source.kafka and not source.registry):
        return dict.fromkeys(_SIDES, _JSON)
    return {}


def _applies(name: str, settings: Mapping[str, str]) -> bool:
    side, _, option = name.partition(".replace.null")
    return not option or settings.get(side) != _CONFLUENT


def _yaml_text(source: str, settings: Mapping[str, str]) -> str:
    lines = comment("Proposed for `coexist up`, which adds the connection and its safe defaults.")
    lines += ["sources:", f"  {inline(source)}:", "    connector:"]
    lines += [f"      {line}" for line in comment(_ONLY_APPROVED, width=94)]
    lines += ["      only_approved: true", "      settings:"]
    for name, value in settings.items():
        lines += [f"        {line}" for line in comment(_WHY.get(name, ""), width=92)]
        lines.append(f"        {inline(name)}: {inline(value)}")
    return "\n".join(lines) + "\n"


def _sql_text(steps: Sequence[Step]) -> str:
    is_needed = any(step.is_needed for step in steps)
    first = "Run this as the database's administrator." if is_needed else "The database is ready."
    lines = comment(first, "--")
    for step in steps:
        lines += ["", *comment(step.why if step.is_needed else f"Optional. {step.why}", "--")]
        lines += [f"{'' if step.is_needed else '-- '}{statement};" for statement in step.statements]
    return "\n".join(lines) + "\n"
