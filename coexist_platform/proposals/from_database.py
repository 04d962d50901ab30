"""Evidence from a database: its catalogue, a sample of each table, and its change counters."""

import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

from coexist_platform.core.errors import Outage
from coexist_platform.core.reporter import Reporter
from coexist_platform.ledger.spending import DAY
from coexist_platform.proposals.amounts import amount_types
from coexist_platform.proposals.evidence import DraftedDecision, Evidence, Sample, Traffic
from coexist_platform.proposals.keys import Declared, find_key
from coexist_platform.proposals.personal_columns import personal_columns
from coexist_platform.proposals.secrets import secret_columns
from coexist_platform.proposals.typed_references import sampled_references
from coexist_platform.sources.databases.capture import Traits, read_traits
from coexist_platform.sources.databases.catalogue import Relation, TableName, read_catalogue
from coexist_platform.sources.databases.connection import SourceDatabase
from coexist_platform.sources.databases.sampling import (
    LONGEST_VALUE,
    count_rows,
    sample_rows,
    try_key,
)
from coexist_platform.sources.databases.statistics import Statistics, read_statistics
from coexist_platform.sources.debezium.topics import topic_name

_COUNTERS = "the database's counters"


@dataclass
class Survey:
    tables: list[Evidence] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    relations: dict[TableName, Relation] = field(default_factory=dict)
    traits: Traits = field(default_factory=Traits)


def survey_database(
    database: SourceDatabase,
    prefix: str,
    watch: float,
    reporter: Reporter,
) -> Survey:
    """Every table is sampled, since any may lie on another's path to a person."""
    started, first = time.monotonic(), read_statistics(database)
    (relations, views), traits = read_catalogue(database), read_traits(database)
    survey = Survey(skipped={str(view): "It is a view, which has no log." for view in views})
    survey.traits, marks, topics = traits, {}, dict[str, TableName]()
    for relation in (r for r in relations if r.table not in traits.partitions):
        table, topic = relation.table, topic_name(prefix, *relation.table)
        try:
            if why := _why_not(relation, traits, topic, topics):
                survey.skipped[str(table)] = why
                continue
            sample = _sample(database, relation)
            evidence = _evidence(
                database, relation, sample, first.get(table, Statistics()), topic, traits
            )
        except Outage as error:
            survey.skipped[str(table)] = error.cause
            continue
        survey.tables.append(evidence)
        topics[topic.replace(".", "_")] = table
        survey.relations[table] = relation
        if watch:
            marks[table] = _keys_by_content(sample, evidence.key.columns)
    if watch:
        reporter.say(f"Watching the database for {watch:g} s")
        time.sleep(watch)
    last, seconds = read_statistics(database), time.monotonic() - started
    for number, evidence in enumerate(survey.tables):
        table, changed = evidence.table, Counter[frozenset[str]]()
        traffic = _traffic(first.get(table), last.get(table), seconds if watch else 0)
        if marks.get(table):
            later = _keys_by_content(
                _sample(database, survey.relations[table]), evidence.key.columns
            )
            changed[frozenset(evidence.key.columns)] = _moves(marks[table], later)
        survey.tables[number] = replace(evidence, traffic=traffic, changed=+changed)
    return survey


def _why_not(
    relation: Relation, traits: Traits, topic: str, earlier: Mapping[str, TableName]
) -> str:
    if relation.table in traits.unlogged:
        return "It is unlogged, so its changes cannot be captured."
    if relation.table in traits.closed:
        return "This user may not read it. Grant USAGE on its schema, and SELECT on it."
    if not relation.columns:
        return "It has no columns."
    # Kafka treats dots and underscores in topic names as colliding.
    if twin := earlier.get(topic.replace(".", "_")):
        return f"Debezium would give it the topic of {twin}. Rename one, or route it."
    return ""


def _sample(database: SourceDatabase, relation: Relation) -> Sample:
    return Sample(relation.columns, *sample_rows(database, relation), relation.flags)


def _evidence(
    database: SourceDatabase,
    relation: Relation,
    sample: Sample,
    known: Statistics,
    topic: str,
    traits: Traits,
) -> Evidence:
    table, unsent = relation.table, _unsent(database, relation, sample, traits)
    settings = [DraftedDecision("table", str(table))] * (not topic.endswith(f".{table}"))
    found = secret_columns(table.name, sample)
    secrets = {name: why for name, why in found.items() if name not in relation.primary_key}
    warnings = ["It has row security, so a snapshot may miss rows."] * (table in traits.hiding_rows)
    stored = (sample := sample.without({*unsent, *secrets})).columns
    declared = [Declared(relation.primary_key, "The primary key")] * bool(relation.primary_key)
    declared += [
        Declared(columns, "A unique constraint, on columns that cannot be null")
        for columns in sorted(relation.unique, key=len)
        if relation.required & stored.keys() >= set(columns) and columns != relation.primary_key
    ]
    nullable = [columns for columns in relation.unique if stored.keys() >= set(columns)]
    referring = {column for key in relation.foreign_keys for column in key.columns}
    rows = len(sample.rows)
    if not sample.is_whole:
        rows = known.rows if known.rows > rows else count_rows(database, relation)
    key = find_key(
        table.name, sample, declared, nullable, referring, partial(try_key, database, relation)
    )
    # Unless it is told a key, Debezium takes a unique index.
    in_kafka = relation.primary_key or key.columns or {*chain(*relation.unique)}
    return Evidence(
        topic,
        table,
        stored,
        key,
        personal_columns(sample),
        _row_size(sample, known.large_value_bytes / max(1, rows)),
        rows,
        foreign_keys=relation.foreign_keys,
        required=relation.required,
        source_settings=settings,
        has_infinity=sample.has_infinity,
        warnings=warnings,
        secrets=secrets,
        secret_key=[name for name in found if name in in_kafka],
        unsent=unsent,
        amounts=amount_types(sample, relation.unscaled),
        references=sampled_references(sample),
        sample=sample.head(),
    )


def _unsent(
    database: SourceDatabase, relation: Relation, sample: Sample, traits: Traits
) -> dict[str, str]:
    """The columns whose values Debezium cannot send, and why."""
    # PostgreSQL logs no generated column, so only the snapshot would have it.
    generated = relation.generated if database.kind == "postgresql" else ()
    unsent = dict.fromkeys(generated, "Generated columns are not in the log.")
    for name in (name for name in sample.columns if (relation.table, name) in traits.arrays):
        is_nested = (re.match(r"([^{]*=)?\{\{", text or "") for text in sample.values[name])
        if traits.arrays[relation.table, name] > 1 or any(is_nested):
            unsent[name] = "Debezium cannot send an array of several dimensions."
    return {name: why for name, why in unsent.items() if name not in relation.primary_key}


def _row_size(sample: Sample, large_values: float) -> float:
    """Estimate a stored row's size, assuming that truncated values compress like the rest."""
    lengths = [len(text or "") for row in sample.rows for text in row]
    if LONGEST_VALUE not in lengths:
        return sample.stored_row_size
    return sample.stored_row_size * max(1, large_values * len(sample.rows) / sum(lengths))


def _traffic(first: Statistics | None, last: Statistics | None, seconds: float) -> Traffic | None:
    if not (first and last and last.seconds is not None):
        return None
    if last.seconds >= DAY:
        return Traffic(_COUNTERS, last.seconds, last.inserts, last.updates, last.deletes)
    # With under a day of statistics, the totals are mostly the initial load.
    counts = (
        last.inserts - first.inserts,
        last.updates - first.updates,
        last.deletes - first.deletes,
    )
    return Traffic(_COUNTERS, seconds, *counts) if seconds and min(counts) >= 0 else None


def _keys_by_content(sample: Sample, key: Sequence[str]) -> dict[int, int]:
    """Map a hash of each row's non-key columns to a hash of its key, where the first is unique."""
    rest = [name for name in sample.columns if name not in key]
    if not key or not rest:
        return {}
    contents, keys = (
        list(map(hash, zip(*map(sample.values.__getitem__, names), strict=True)))
        for names in (rest, key)
    )
    uses = Counter(contents)
    return {content: key for content, key in zip(contents, keys, strict=True) if uses[content] == 1}


def _moves(before: dict[int, int], after: dict[int, int]) -> int:
    old, new = set(before.values()), set(after.values())
    return sum(
        key not in new and after.get(content, key) not in old for content, key in before.items()
    )
