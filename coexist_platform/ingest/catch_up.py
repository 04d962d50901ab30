"""Ingests up to Kafka's current offsets, or to the end of a file, and then returns."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from tenacity import retry_if_exception_type

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError, Outage, Reapproved, UsageError
from coexist_platform.ingest.feeds import FileFeed
from coexist_platform.ingest.join_ingest import JoinIngest
from coexist_platform.ingest.progress import Progress
from coexist_platform.ingest.spool import spooled
from coexist_platform.ingest.stream_ingest import StreamIngest
from coexist_platform.ingest.table_ingest import TableIngest
from coexist_platform.io.retries import retrying
from coexist_platform.project.join_links import all_inputs, inputs_first
from coexist_platform.project.locations import spills_folder
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.connections import TopicState
from coexist_platform.sources.debezium.schema_file import SchemaFile

_WAITS_AFTER_OUTAGE = (1, 3)


@dataclass(frozen=True)
class IngestResult:
    progress: Progress | None
    error: Exception | None = None
    remark: str | None = None
    is_waiting: bool = False


Ingest = StreamIngest[Any]
Opener = Callable[[Context, TableSpec], Ingest]
Job = tuple[TableSpec, Opener, TopicState]
Outcomes = Iterator[tuple[TableSpec, IngestResult]]


def open_ingest(ctx: Context, spec: TableSpec) -> Ingest:
    return JoinIngest(ctx, spec) if spec.source.root else TableIngest(ctx, spec)


def catch_up(ctx: Context, specs: Sequence[TableSpec]) -> Outcomes:
    """Each table as it finishes. Changes that arrive meanwhile do not keep it going."""
    seen = ctx.sources.look(streams := ctx.active_streams(specs))
    yield from _run_all(
        ctx, [(one, open_ingest, seen.get(one.stream_name)) for one in streams], True
    )
    for spec in specs:
        if all(one.name != spec.name for one in streams):
            yield spec, IngestResult(None, remark="its sources are retired")


def ingest_file(ctx: Context, specs: Sequence[TableSpec], path: Path, *, named: bool) -> Outcomes:
    """The tables that are joined from those in the file follow."""
    schemas = SchemaFile.beside(path)
    streams = [one for one in ctx.active_streams(specs) if one.source.topic]
    if specs and not streams and all(spec.inputs for spec in specs):
        cause = f"{specs[0].name} is joined from other tables, and takes no events of its own."
        raise UsageError(str(path), cause, "Name those tables, or none.")
    with spooled(path, spills_folder(ctx.project)) as spool:
        work: list[Job] = [
            (spec, partial(TableIngest, feed=FileFeed(spool, topics), schemas=schemas), None)
            for spec, topics in _route(spool.topics, streams, path, named)
        ]
        tables, fed = ctx.project.tables, {spec.name for spec, *_ in work}
        work += [
            (spec, JoinIngest, None)
            for spec in ctx.active_streams(tables.values())
            if spec.source.root and fed & {spec.name, *all_inputs(tables, spec)}
        ]
        for spec, outcome in _run_all(ctx, work, False):
            error = outcome.error or _nothing_read(ctx, spec, outcome.progress, path)
            yield spec, replace(outcome, error=error)


def _nothing_read(
    ctx: Context, spec: TableSpec, progress: Progress | None, path: Path
) -> CoexistError | None:
    if not progress or progress.counts["readable"] or not progress.counts["set_aside"]:
        return None
    letter = ctx.ledger.dead_letters.open_in(spec.name, values=False)[-1]
    cause = f"None of its events can be read. {letter.record.address}: {letter.cause}"
    return CoexistError(str(path), cause, "They are kept; see `coexist dead-letters`.")


def _route(
    found: set[str | None], specs: Sequence[TableSpec], path: Path, named: bool
) -> list[tuple[TableSpec, set[str | None]]]:
    topics = {topic for topic in found if topic}
    if takers := [spec for spec in specs if spec.source.topic in topics]:
        # What names no topic, such as a damaged line, goes to each, so that it is not lost.
        return [(spec, {None, spec.source.topic}) for spec in takers]
    if len(specs) == 1 and len(topics) <= named:
        return [(specs[0], found)]
    if not found:
        return []
    if not topics:
        cause = "Its events do not say which table they are for."
        raise UsageError(str(path), cause, "Name the table: `coexist ingest TABLE --events FILE`.")
    raise UsageError(
        str(path),
        f"Its events are for {', '.join(sorted(topics)[:10])}, which no chosen table reads.",
        "Put one of those as `topic` in a table file.",
    )


def _run_all(ctx: Context, work: Sequence[Job], from_kafka: bool) -> Outcomes:
    """Each table once. A stream that waits for another is retried when that has moved."""
    outcomes: dict[str, list[IngestResult]] = defaultdict(list)
    ingests = {spec.stream_name: opener(ctx, spec) for spec, opener, _ in work}
    while work:
        left, waiting, has_moved = Counter(spec.name for spec, *_ in work), [], False
        for job, outcome in _run_each(ctx, work, ingests):
            (spec, _, seen), has_moved = job, has_moved or bool(outcome.progress)
            if from_kafka and seen is None and outcome == IngestResult(None):
                outcome = IngestResult(None, remark=_why_nothing(ctx, spec))
            outcomes[spec.name].append(outcome)
            waiting += [job] * outcome.is_waiting
            left[spec.name] -= not outcome.is_waiting
            if not left[spec.name]:
                yield spec.through(spec.first_source), _in_all(outcomes.pop(spec.name), False)
        work = waiting if has_moved else []
    for table, unfinished in outcomes.items():
        yield ctx.project.table(table), _in_all(unfinished, True)


def _why_nothing(ctx: Context, spec: TableSpec) -> str | None:
    if spec.source.topic:
        return f"its topic, {spec.source.topic}, does not exist yet"
    return None if ctx.look([spec])[spec.stream_name] else f"{spec.source.root} has no rows yet"


def _in_all(outcomes: Sequence[IngestResult], is_waiting: bool) -> IngestResult:
    progress = sorted(
        (o.progress for o in outcomes if o.progress), key=lambda p: p.checkpoint.sequence
    )
    remarks = [o.remark for o in outcomes if o.remark and o.is_waiting == is_waiting]
    is_told = is_waiting or len(outcomes) == 1 or not progress
    return IngestResult(
        sum(progress[1:], progress[0]) if progress else None,
        next((outcome.error for outcome in outcomes if outcome.error), None),
        remarks[-1] if remarks and is_told else None,
    )


def _run_each(
    ctx: Context, work: Sequence[Job], ingests: Mapping[str, Ingest]
) -> Iterator[tuple[Job, IngestResult]]:
    ending = Event()
    with ThreadPoolExecutor(ctx.project.settings.ingest.concurrent_tables) as pool:
        try:
            for level in map(
                set, inputs_first(ctx.project.tables, (spec.name for spec, *_ in work))
            ):
                running = {
                    pool.submit(_run, ctx, ingests[job[0].stream_name], job, ending.is_set): job
                    for job in work
                    if job[0].name in level
                }
                for finished in as_completed(running):
                    yield running[finished], finished.result()
        finally:
            ending.set()


def _run(ctx: Context, ingest: Ingest, job: Job, is_ending: Callable[[], bool]) -> IngestResult:
    (spec, reopen, target), total = job, None
    if spec.source.root:
        target = ctx.look([spec])[spec.stream_name]
    if isinstance(target, CoexistError):
        return IngestResult(None, target)
    retried = retrying(_WAITS_AFTER_OUTAGE, retry_if_exception_type(Outage))
    while not is_ending():
        if (condition := ctx.ledger.conditions.of(spec.name)).paused:
            remark = f"{condition.pause}; `coexist resume {spec.name}` lets it go on"
            return IngestResult(total, remark=remark)
        try:
            try:
                progress = retried(ingest.step)
            except Reapproved:
                ctx = ctx.reloaded()
                if spec.source_name not in (approved := ctx.project.table(spec.name)).sources:
                    break
                ingest = reopen(ctx, spec := approved.through(spec.source_name))
                continue
        except Exception as error:
            return IngestResult(total, error)
        if progress is None:
            break
        if progress.waits_for:
            return IngestResult(total, remark=f"waiting for {progress.waits_for}", is_waiting=True)
        total = total + progress if total else progress
        if target and progress.checkpoint.stream(spec.source_name).has_passed(target):
            break
        if not progress.counts["commits"]:
            time.sleep(0.2)
    return IngestResult(total)
