"""Ingest that ends: up to where Kafka stands now, or to the end of a file."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event

from coexist_platform.debezium.event_files import FileRecords, read_event_file
from coexist_platform.debezium.schema_file import SchemaFile
from coexist_platform.ingest.feeds import FileFeed
from coexist_platform.ingest.progress import Progress
from coexist_platform.ingest.sources import Sighting
from coexist_platform.ingest.table_ingest import TableIngest
from coexist_platform.ingest.workbench import Workbench
from coexist_platform.model.errors import CoexistError, Outage, Reapproved, UsageError
from coexist_platform.model.records import Record
from coexist_platform.model.table_spec import TableSpec

_WAITS_AFTER_OUTAGE = (1, 3)


@dataclass(frozen=True)
class Outcome:
    progress: Progress | None
    error: Exception | None = None
    remark: str | None = None
    is_waiting: bool = False


Opener = Callable[[Workbench, TableSpec], TableIngest]
Job = tuple[TableSpec, Opener, Sighting]
Outcomes = Iterator[tuple[TableSpec, Outcome]]


def catch_up(bench: Workbench, specs: Sequence[TableSpec]) -> Outcomes:
    """Each table as it finishes. Changes that arrive meanwhile do not keep it going."""
    seen = bench.sources.look(intakes := bench.flowing_into(specs))
    yield from _run_all(bench, [(one, Workbench.ingest, seen[one.intake]) for one in intakes], True)
    for spec in specs:
        if all(one.name != spec.name for one in intakes):
            yield spec, Outcome(None, remark="its sources are retired")


def ingest_file(
    bench: Workbench, specs: Sequence[TableSpec], path: Path, *, named: bool
) -> Outcomes:
    schemas = SchemaFile.beside(path)
    routed = _route(read_event_file(path), bench.flowing_into(specs), path, named)
    work: list[Job] = [
        (spec, partial(Workbench.ingest, feed=FileFeed(records), schemas=schemas), None)
        for spec, records in routed
    ]
    return _run_all(bench, work, False)


def _route(
    records: FileRecords, specs: Sequence[TableSpec], path: Path, named: bool
) -> list[tuple[TableSpec, list[Record]]]:
    topics = {topic for topic, _ in records if topic}
    takers = [spec for spec in specs if spec.source.topic in topics]
    if takers:
        # What names no topic, such as a damaged line, goes to each, so that it is not lost.
        return [(s, [r for t, r in records if t in (None, s.source.topic)]) for s in takers]
    if len(specs) == 1 and len(topics) <= named:
        return [(specs[0], [record for _, record in records])]
    if not records:
        return []
    if not topics:
        cause = "Its events do not say which table they are for."
        raise UsageError(str(path), cause, "Name the table: `coexist ingest TABLE --events FILE`.")
    raise UsageError(
        str(path),
        f"Its events are for {', '.join(sorted(topics)[:10])}, which no chosen table reads.",
        "Put one of those as `topic` in a table file.",
    )


def _run_all(bench: Workbench, work: Sequence[Job], from_kafka: bool) -> Outcomes:
    """Each table once. An intake that waits for another goes again when the others have moved."""
    outcomes: dict[str, list[Outcome]] = defaultdict(list)
    ingests = {spec.intake: opener(bench, spec) for spec, opener, _ in work}
    while work:
        left, waiting, has_moved = Counter(spec.name for spec, *_ in work), [], False
        for job, outcome in _run_each(bench, work, ingests):
            (spec, _, seen), has_moved = job, has_moved or bool(outcome.progress)
            if from_kafka and seen is None and outcome == Outcome(None):
                outcome = Outcome(
                    None, remark=f"its topic, {spec.source.topic}, does not exist yet"
                )
            outcomes[spec.name].append(outcome)
            waiting += [job] * outcome.is_waiting
            left[spec.name] -= not outcome.is_waiting
            if not left[spec.name]:
                yield spec.through(spec.first_source), _in_all(outcomes.pop(spec.name), False)
        work = waiting if has_moved else []
    for table, unfinished in outcomes.items():
        yield bench.project.table(table), _in_all(unfinished, True)


def _in_all(outcomes: Sequence[Outcome], is_waiting: bool) -> Outcome:
    progress = sorted(
        (o.progress for o in outcomes if o.progress), key=lambda p: p.checkpoint.sequence
    )
    remarks = [o.remark for o in outcomes if o.remark and o.is_waiting == is_waiting]
    is_told = is_waiting or len(outcomes) == 1 or not progress
    return Outcome(
        sum(progress[1:], progress[0]) if progress else None,
        next((outcome.error for outcome in outcomes if outcome.error), None),
        remarks[-1] if remarks and is_told else None,
    )


def _run_each(
    bench: Workbench, work: Sequence[Job], ingests: Mapping[str, TableIngest]
) -> Iterator[tuple[Job, Outcome]]:
    ending = Event()
    with ThreadPoolExecutor(bench.project.settings.ingest.concurrent_tables) as pool:
        try:
            running = {
                pool.submit(_run, bench, ingests[job[0].intake], job, ending.is_set): job
                for job in work
            }
            for finished in as_completed(running):
                yield running[finished], finished.result()
        finally:
            ending.set()


def _run(bench: Workbench, ingest: TableIngest, job: Job, is_ending: Callable[[], bool]) -> Outcome:
    (spec, reopen, target), total = job, None
    if isinstance(target, CoexistError):
        return Outcome(None, target)
    waits = iter(_WAITS_AFTER_OUTAGE)
    while not is_ending():
        if bench.ledger.conditions.of(spec.name).paused:
            return Outcome(total, remark=f"paused; `coexist resume {spec.name}` lets it go on")
        try:
            try:
                progress = ingest.step()
            except Reapproved:
                bench = bench.reloaded()
                if spec.source_name not in (approved := bench.project.table(spec.name)).sources:
                    break
                ingest = reopen(bench, spec := approved.through(spec.source_name))
                continue
        except Exception as error:
            if not isinstance(error, Outage) or (wait := next(waits, None)) is None:
                return Outcome(total, error)
            time.sleep(wait)
            continue
        if progress is None:
            break
        if progress.waits_for:
            return Outcome(total, remark=f"waiting for {progress.waits_for}", is_waiting=True)
        total = total + progress if total else progress
        if target and progress.checkpoint.stream(spec.source_name).has_passed(target):
            break
        if not progress.counts["commits"]:
            time.sleep(0.2)
    return Outcome(total)
