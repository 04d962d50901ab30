"""Gathers evidence about one source from its database, its Kafka topics or an event file."""

import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError, UsageError
from coexist_platform.core.names import safe_name
from coexist_platform.core.records import Record
from coexist_platform.core.reporter import Reporter
from coexist_platform.proposals.evidence import Evidence
from coexist_platform.proposals.from_database import Survey, survey_database
from coexist_platform.proposals.from_stream import read_stream
from coexist_platform.sources.databases.connection import SourceDatabase
from coexist_platform.sources.debezium.connect import Connector
from coexist_platform.sources.debezium.event_files import read_event_file
from coexist_platform.sources.debezium.schema_file import SchemaFile

_RECORDS_READ, _BYTES_READ = 10_000, 32 * 10**6
_NO_ROWS = "It has no rows that can be read."


def topic_prefix(ctx: Context, source: str) -> str:
    if prefix := ctx.project.source(source).connector.settings.get("topic.prefix"):
        return prefix
    with suppress(CoexistError):
        if connector := Connector.of(source, ctx.sources.settings(source)):
            return connector.settings().get("topic.prefix", source)
    return source


def from_file(ctx: Context, source: str, path: Path) -> Survey:
    by_topic: dict[str | None, list[Record]] = defaultdict(list)
    sizes = Counter[str | None]()
    for topic, record in read_event_file(path):
        if sizes[topic] <= _BYTES_READ:
            by_topic[topic].append(record)
        sizes[topic] += record.size
    if set(by_topic) == {None}:
        topic = f"{source}.{safe_name(path.stem)}"
        by_topic[topic], sizes[topic] = by_topic[None], sizes[None]
    payloads = ctx.sources.payloads(source, SchemaFile.beside(path))
    placeholder = ctx.project.source(source).placeholder
    seen = (
        read_stream(topic, records, payloads, placeholder, is_whole=sizes[topic] <= _BYTES_READ)
        for topic, records in by_topic.items()
        if topic
    )
    if not (tables := list(filter(None, seen))):
        raise UsageError(str(path), _NO_ROWS, "Give a file of Debezium's change events.")
    return Survey(tables)


def from_servers(
    ctx: Context,
    source: str,
    database: SourceDatabase | None,
    watch: float,
    reporter: Reporter,
) -> tuple[Survey, list[CoexistError]]:
    """Survey the database and Kafka. With a database, Kafka's errors are returned, not raised."""
    prefix, survey, problems = topic_prefix(ctx, source), Survey(), []
    if database:
        reporter.say(f"Reading the database of {source}")
        survey = survey_database(database, prefix, watch, reporter)
    if ctx.sources.has_kafka(source):
        reporter.say(f"Reading the topics of {source}")
        try:
            _add_topics(ctx, source, prefix, survey, has_catalogue=bool(database))
        except CoexistError as error:
            if not database:
                raise
            problems.append(error)
    return survey, problems


def _add_topics(
    ctx: Context, source: str, prefix: str, survey: Survey, *, has_catalogue: bool
) -> None:
    topics = [topic for topic in ctx.sources.cluster(source).topics() if topic[0] != "_"]
    if has_catalogue:
        for number, known in enumerate(survey.tables):
            if known.topic in topics and (seen := read_topic(ctx, source, known.topic, False)):
                survey.tables[number] = _with_stream(known, seen)
        return
    its_own = [topic for topic in topics if topic.startswith(f"{prefix}.")]
    for topic in its_own or topics:
        if topic.endswith((".signals", ".notifications", ".schema-history", ".transaction")):
            continue
        if seen := read_topic(ctx, source, topic, not its_own):
            survey.tables.append(seen)
        elif its_own:
            survey.skipped[topic] = _NO_ROWS


def read_topic(ctx: Context, source: str, topic: str, is_stranger: bool) -> Evidence | None:
    cluster = ctx.sources.cluster(source)
    if (extent := cluster.extent(topic)) is None:
        return None
    share = _RECORDS_READ // len(extent.ends) + 1
    starts = {p: max(extent.starts[p], end - share) for p, end in extent.ends.items()}
    records, finished = cluster.read(extent, starts, _BYTES_READ)
    is_to_the_end = all(p in finished or starts[p] == end for p, end in extent.ends.items())
    return read_stream(
        topic,
        records,
        ctx.sources.payloads(source, topic=topic),
        ctx.project.source(source).placeholder,
        is_whole=is_to_the_end and not any(starts.values()),
        now_ms=round(time.time() * 1000) if is_to_the_end else None,
        must_be_debezium=is_stranger,
    )


def _with_stream(known: Evidence, seen: Evidence) -> Evidence:
    traffics = filter(None, (seen.traffic, known.traffic))
    longest = max(traffics, key=lambda traffic: traffic.seconds, default=None)
    return replace(
        known, traffic=longest, changed=known.changed | seen.changed, truncates=seen.truncates
    )
