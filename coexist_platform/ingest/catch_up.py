"""Ingest that ends: up to where Kafka stands now, or to the end of a file."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from coexist_platform.debezium.event_files import EventFile, SchemaFile, read_event_file
from coexist_platform.ingest.feeds import FileFeed
from coexist_platform.ingest.progress import Progress
from coexist_platform.ingest.sources import Sighting
from coexist_platform.ingest.table_ingest import TableIngest
from coexist_platform.ingest.workbench import Workbench
from coexist_platform.model.errors import CoexistError, Outage, UsageError
from coexist_platform.model.records import Record
from coexist_platform.model.table_spec import TableSpec

_WAITS_AFTER_OUTAGE = (1, 3)


@dataclass(frozen=True)
class Outcome:
    progress: Progress | None
    error: Exception | None = None
    remark: str | None = None


Outcomes = Iterator[tuple[TableSpec, Outcome]]


def catch_up(bench: Workbench, specs: Sequence[TableSpec]) -> Outcomes:
    """Each table as it finishes. Changes that arrive meanwhile do not keep it going."""
    seen = bench.sources.look(specs)
    return _run_all(bench, [(bench.ingest(spec), seen[spec.name]) for spec in specs], True)


def ingest_file(
    bench: Workbench, specs: Sequence[TableSpec], path: Path, *, named: bool
) -> Outcomes:
    schemas = SchemaFile(path.resolve().with_name("schemas.json"))
    routed = _route(read_event_file(path), specs, path, named)
    ingests = [bench.ingest(spec, FileFeed(records), schemas) for spec, records in routed]
    return _run_all(bench, [(ingest, None) for ingest in ingests], False)


def _route(
    file: EventFile, specs: Sequence[TableSpec], path: Path, named: bool
) -> list[tuple[TableSpec, list[Record]]]:
    topics = {topic for topic, _ in file.records if topic}
    takers = [spec for spec in specs if spec.source.topic in topics]
    if takers:
        # What names no topic, such as a damaged line, goes to each, so that it is not lost.
        return [(s, [r for t, r in file.records if t in (None, s.source.topic)]) for s in takers]
    if len(specs) == 1 and len(topics) <= named:
        return [(specs[0], [record for _, record in file.records])]
    if not file.records:
        return []
    if not topics:
        cause = "Its events do not say which table they are for."
        raise UsageError(str(path), cause, "Name the table: `coexist ingest TABLE --events FILE`.")
    raise UsageError(
        str(path),
        f"Its events are for {', '.join(sorted(topics)[:10])}, which no chosen table reads.",
        "Put one of those as `topic` in a table file.",
    )


def _run_all(
    bench: Workbench, work: Sequence[tuple[TableIngest, Sighting]], from_kafka: bool
) -> Outcomes:
    ending = Event()
    with ThreadPoolExecutor(bench.project.settings.ingest.concurrent_tables) as pool:
        try:
            running = {pool.submit(_run, bench, *job, ending.is_set): job for job in work}
            for finished in as_completed(running):
                (ingest, seen), outcome = running[finished], finished.result()
                if from_kafka and seen is None and outcome == Outcome(None):
                    remark = f"its topic, {ingest.spec.source.topic}, does not exist yet"
                    outcome = Outcome(None, remark=remark)
                yield ingest.spec, outcome
        finally:
            ending.set()


def _run(
    bench: Workbench, ingest: TableIngest, target: Sighting, is_ending: Callable[[], bool]
) -> Outcome:
    spec, total = ingest.spec, None
    if isinstance(target, CoexistError):
        return Outcome(None, target)
    waits = iter(_WAITS_AFTER_OUTAGE)
    while not is_ending():
        if bench.ledger.conditions.of(spec.name).paused:
            return Outcome(total, remark=f"paused; `coexist resume {spec.name}` lets it go on")
        try:
            progress = ingest.step()
        except Exception as error:
            if not isinstance(error, Outage) or (wait := next(waits, None)) is None:
                return Outcome(total, error)
            time.sleep(wait)
            continue
        if progress is None:
            break
        total = total + progress if total else progress
        if target and progress.checkpoint.stream(spec.source_name).has_reached(target):
            break
        if not progress.counts["commits"]:
            time.sleep(0.2)
    return Outcome(total)
