"""Searches a large table on Spark executors, so that only matching files are read locally.

Executors open the project and ledger themselves, since Spark shows and logs what is in a plan.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from coexist_platform.context import Context, open_context
from coexist_platform.core.errors import Outage
from coexist_platform.core.receipt import PlaceKind
from coexist_platform.core.reporter import Reporter
from coexist_platform.erasure.proof.collector import Collector
from coexist_platform.erasure.proof.findings import Findings, Place
from coexist_platform.erasure.proof.table_files import TableSearch
from coexist_platform.erasure.search_cache import note_for
from coexist_platform.erasure.subjects import matcher_for
from coexist_platform.io.locations import within
from coexist_platform.privacy.matching import SubjectMatcher
from coexist_platform.project.loader import load_project
from coexist_platform.project.locations import storage_of
from coexist_platform.table.hudi.spark_calls import spark_errors
from coexist_platform.table.stored import StoredTable

_LARGE_TABLE = 256 * 10**6
_MOST_TASKS = 256
_ANSWERS = pa.schema([("number", pa.int64()), ("kinds", pa.list_(pa.string()))])


def note_absences(ctx: Context, matcher: SubjectMatcher) -> None:
    folder, listed = ctx.project.settings.spark.project, matcher.listed
    if not (folder and ctx.project.settings.spark.remote):
        return
    notes, size = {}, 0
    for place in _places(ctx.store(matcher.spec)):
        try:
            # Stamped now, so that a file that changes meanwhile is decoded again.
            if (note := note_for(matcher, place.path)) not in listed.absent_from:
                notes[place], size = note, size + place.path.stat().st_size
        except FileNotFoundError:  # It has just been cleaned.
            continue
    # A request's first search runs before the ledger has its ids, so executors cannot help.
    recorded = ctx.ledger.suppressions.of(listed.subjects)
    if not notes or size < _LARGE_TABLE or recorded.fingerprint() != listed.fingerprint():
        return
    places, storage = list(notes), storage_of(ctx.project)
    files = [(place.kind, str(within(storage, place.path))) for place in places]
    job = _Job(folder, matcher.spec.name, list(listed.subjects), _terms(matcher), files)
    try:
        with spark_errors("`spark.project`", "The executors could not search with it"):
            numbers = ctx.spark().range(len(files), numPartitions=min(len(files), _MOST_TASKS))
            answers = numbers.mapInArrow(job.run, "number long, kinds array<string>").collect()
    except Outage as error:  # The executors are only an optimisation.
        ctx.ledger.notices.add(
            matcher.spec.name,
            [f"Verification ran locally, since Spark's executors failed. {error}"],
        )
        return
    for number, kinds in answers:
        listed.absent_from[notes[places[number]]] = kinds


def _places(store: StoredTable) -> Iterator[Place]:
    view, table = store.files(), store.table.name
    for file in (f for slice_ in (*view.current.values(), *view.superseded) for f in slice_.files):
        yield Place(table, "base_files" if file.is_base else "log_blocks", file.path)
    yield from (Place(table, "journal", file.path) for file in store.journal.all_files())


def _terms(matcher: SubjectMatcher) -> str:
    return repr((matcher.listed.fingerprint(), matcher.terms, matcher.telling_columns))


@dataclass(frozen=True)
class _Job:
    project: str
    table: str
    erasures: Sequence[int]
    terms: str
    """Identifies the search. An executor whose own terms differ reports nothing."""
    files: Sequence[tuple[PlaceKind, str]]

    def run(self, batches: Any) -> Iterator[pa.RecordBatch]:
        with open_context(load_project(self.project), Reporter()) as ctx:
            spec, storage = ctx.project.table(self.table), storage_of(ctx.project)
            matcher = matcher_for(ctx.store(spec), ctx.ledger.suppressions.of(self.erasures))
            if matcher is None or _terms(matcher) != self.terms:
                return
            search = TableSearch(ctx.store(spec), Collector(matcher, Findings(), ()))
            for number in (n for batch in batches for n in batch["id"].to_pylist()):
                kind, name = self.files[number]
                search.search_one(Place(self.table, kind, storage / name))
                if matcher.listed.absent_from:
                    kinds = matcher.listed.absent_from.popitem()[1]
                    yield pa.record_batch([[number], [kinds]], _ANSWERS)
