"""Diagnoses a project's files, connections and connector settings, for `coexist doctor`."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from coexist_platform.context import Context
from coexist_platform.core.errors import (
    CoexistError,
    Outage,
    UsageError,
    describe,
    suggest,
    unreadable,
)
from coexist_platform.core.text import decode_text
from coexist_platform.core.units import count
from coexist_platform.embedded.leftovers import leftovers_warning
from coexist_platform.ingest.multisource.merge import NO_BEFORE_IMAGE
from coexist_platform.joins.plan import plan_now
from coexist_platform.monitoring.probes import PROBES
from coexist_platform.monitoring.row_logging import logs_whole_rows
from coexist_platform.project.approvals_file import read_approvals
from coexist_platform.project.project import Project
from coexist_platform.project.settings import DatabaseSettings
from coexist_platform.project.table_files import link_errors
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.databases.capture import setup_steps
from coexist_platform.sources.databases.catalogue import TableName
from coexist_platform.sources.databases.connection import SourceDatabase
from coexist_platform.sources.databases.log_settings import server_faults
from coexist_platform.sources.debezium.audit import audit
from coexist_platform.sources.debezium.connect import Connector
from coexist_platform.sources.debezium.connector_settings import publication_name
from coexist_platform.sources.kafka.registry import Registry
from coexist_platform.table.stored import layout_stop

Level = Literal["ok", "warning", "error"]


@dataclass(frozen=True)
class Finding:
    subject: str
    level: Level
    message: str
    error: CoexistError | None = None
    """The message as place, cause and remedy, where those are known."""

    @classmethod
    def of(cls, subject: str, error: CoexistError, level: Level = "error") -> "Finding":
        return cls(subject, level, str(error), error)


def diagnose(ctx: Context) -> Iterator[Finding]:
    project = ctx.project
    for name, error in project.file_errors.items():
        yield Finding.of(f"table {name}", error)
    if not project.names:
        yield Finding("tables", "warning", "There are none. `coexist propose` drafts them.")
    yield from _proposals(ctx)
    for spec in (spec for name, spec in project.tables.items() if name not in project.fallbacks):
        yield _probe(f"table {spec.name}", partial(_table, ctx, spec))
    for subject, probe in PROBES.items():
        yield _probe(subject, partial(probe, ctx))
    if warning := leftovers_warning(project):
        yield Finding.of("servers", warning, "warning")
    used = [source for spec in project.written.values() for source in spec.sources]
    retired = ctx.retired
    for source in dict.fromkeys([*project.settings.sources, *used]):
        yield from (
            [Finding(f"source {source}", "ok", "It is retired.")]
            if source in retired
            else _source(ctx, source)
        )
    for spec in ctx.active_streams(s for s in project.tables.values() if s.has_several_sources):
        yield _before_images(ctx, spec)


def _proposals(ctx: Context) -> Iterator[Finding]:
    project = ctx.project
    damage = read_approvals(project.root).damage
    for error in {str(error): error for error in (*damage, *project.unsigned)}.values():
        yield Finding.of("approvals", error)
    for name, error in link_errors(project.written, project.broken).items():
        if name not in project.broken:
            yield Finding.of(f"table {name}", error)
    for name, proposal in project.proposals.items():
        if name not in project.broken:
            finding = _probe(f"table {name}", partial(_types, ctx, proposal.spec))
            if finding.level == "ok":
                finding = Finding(
                    finding.subject, "warning", f"{finding.message} {proposal.summary}"
                )
            yield finding


def audit_connector_file(path: Path) -> list[Finding]:
    """Audit connector settings in a JSON file, with or without Connect's `config` wrapper."""
    try:
        document = json.loads(decode_text(path.read_bytes()))
        given = document.get("config", document)
        settings = {k: v if isinstance(v, str) else json.dumps(v) for k, v in given.items()}
        settings["connector.class"]
    except OSError as error:
        raise unreadable(path, error) from None
    except (AttributeError, KeyError, ValueError):
        remedy = "Give the JSON that Kafka Connect takes, with its `connector.class`."
        raise UsageError(str(path), "These are not a connector's settings.", remedy) from None
    return list(_audit(f"connector {path.name}", settings))


def _probe(subject: str, look: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, "ok", look())
    except CoexistError as error:
        return Finding.of(subject, error)
    except OSError as error:
        return Finding(subject, "error", describe(error))


def _table(ctx: Context, spec: TableSpec) -> str:
    checkpoint = ctx.store(spec).checkpoint()
    if checkpoint.sequence and checkpoint.layout != spec.layout:
        raise layout_stop(spec, checkpoint.layout)
    for one in (one for one in spec.streams if one.source.root):
        plan_now(ctx.project, one)
    return _types(ctx, spec)


def _types(ctx: Context, spec: TableSpec) -> str:
    checkpoint = ctx.store(spec).checkpoint()
    for name in spec.types if checkpoint.columns else ():
        if not checkpoint.column(name):
            remedy = suggest(name, (column.name for column in checkpoint.columns))
            raise UsageError(spec.file, f"`types` names `{name}`, which is no column.", remedy)
    return f"{spec.file} is valid."


def _before_images(ctx: Context, spec: TableSpec) -> Finding:
    subject, source = f"table {spec.name}", spec.source_name
    try:
        is_full = logs_whole_rows(ctx, spec)
    except CoexistError as error:
        return Finding(
            subject, "warning", f"Whether {source} logs whole rows is not known. {error}"
        )
    if is_full is None:
        return Finding(
            subject, "warning", f"It needs whole rows from {source}, which has shown no update yet."
        )
    if is_full:
        return Finding(subject, "ok", f"{source} logs whole rows.")
    return Finding(subject, "error", f"An update from {source}: {NO_BEFORE_IMAGE}")


def _database(project: Project, source: str, settings: DatabaseSettings) -> str:
    database, publication = SourceDatabase(settings), publication_name(source)
    with database.reading():
        pass
    for why, statement in server_faults(database):
        raise CoexistError(settings.url, why, f"Run `{statement}`.")
    if project.source(source).connector.settings.get("publication.name") == publication:
        read = (
            t.sources[source].relation
            for t in project.written.values()
            if source in t.topic_sources
        )
        tables = [TableName(schema or "public", name) for schema, name in read]
        if any(step.is_needed for step in setup_steps(database, tables, publication)):
            remedy = f"Run `coexist propose` again, and then the SQL in resources/{source}.sql."
            raise CoexistError(settings.url, "It is not ready for its connector.", remedy)
    return f"{settings.url} answers."


def _source(ctx: Context, name: str) -> Iterator[Finding]:
    if database := ctx.project.source(name).database:
        yield _probe(f"database {name}", partial(_database, ctx.project, name, database))
    try:
        source = ctx.sources.settings(name)
    except Outage as error:
        yield Finding(f"source {name}", "warning", f"{error.cause} {error.remedy}")
        return
    try:
        topics = ctx.sources.cluster(name).topics()
    except CoexistError as error:
        yield Finding.of(f"source {name}", error)
    else:
        yield Finding(f"source {name}", "ok", f"Kafka answers, with {count(len(topics), 'topic')}.")
        for spec in ctx.active_streams(ctx.project.written.values()):
            if spec.source_name == name and spec.source.topic not in ("", *topics):
                hint = suggest(spec.source.topic, topics)
                hint = hint if hint.endswith("?") else "Debezium makes it at the table's first row."
                message = f"Its topic, {spec.source.topic}, does not exist. {hint}"
                yield Finding(f"table {spec.name}", "warning", message)
    if source.registry:
        yield _probe(f"registry {name}", Registry(source.registry).probe)
    if connector := Connector.of(name, source):
        yield from _connector(connector, ctx.project.source(name).placeholder)
    else:
        message = "Its connector was not checked. Add `connect: {url: ...}` to the source."
        yield Finding(f"source {name}", "warning", message)


def _connector(connector: Connector, placeholder: str) -> Iterator[Finding]:
    subject = f"connector {connector.name}"
    try:
        settings, failure = connector.settings(), connector.failure()
    except CoexistError as error:
        yield Finding.of(subject, error)
        return
    if failure:
        yield Finding(subject, "error", f"It is {failure}. See Kafka Connect's log.")
    yield from _audit(subject, settings, placeholder)


def _audit(
    subject: str, settings: Mapping[str, str], placeholder: str | None = None
) -> Iterator[Finding]:
    risks = audit(settings, placeholder)
    for risk in risks:
        level: Level = "error" if risk.is_certain else "warning"
        yield Finding.of(subject, CoexistError(risk.setting, risk.cause, risk.remedy), level)
    if not risks:
        yield Finding(subject, "ok", "None of its settings is known to lose data.")
