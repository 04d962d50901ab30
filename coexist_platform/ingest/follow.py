"""Continuous ingest. Whichever table is behind gets the next free writer."""

import math
import time
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from datetime import timedelta

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Stream
from coexist_platform.core.errors import CoexistError, Outage, Reapproved, UsageError
from coexist_platform.ingest.catch_up import Ingest, IngestResult, open_ingest
from coexist_platform.ingest.progress import Progress
from coexist_platform.ledger.conditions import Condition
from coexist_platform.project.clock import is_waiting
from coexist_platform.project.loader import files_stamp
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.connections import TopicState
from coexist_platform.table.stored import StoredTable

_LOOK_INTERVAL, _LOOK_WHILE_BUSY = 0.2, 2
_REREAD_INTERVAL = _REST_WHILE_WAITING = 1

Round = list[tuple[TableSpec, IngestResult]]


def has_work(spec: TableSpec, stream: Stream, seen: TopicState, condition: Condition) -> bool:
    if isinstance(seen, CoexistError):
        return False
    # A try with nothing to read is what clears a problem that has gone away.
    if condition.problem or stream.lacks_exclusions(spec.source.exclude):
        return True
    return bool(stream.topic_id) if seen is None else not stream.has_reached(seen)


def next_commit_at(store: StoredTable) -> float:
    """The source's changes gather until then, unless it has a backlog. 0 if they need not wait."""
    spec = store.spec
    commit = store.table.last_commit() if spec.commit_interval != timedelta(0) else None
    if not (commit and (caught_up_ms := commit.checkpoint.caught_up.get(spec.source_name))):
        return 0
    longest = spec.pace(math.inf).total_seconds()
    if not is_waiting(caught_up_ms / 1000 + longest, longest):
        return 0  # This spares an idle table from being measured.
    due_at = caught_up_ms / 1000 + store.pace(commit).total_seconds()
    return due_at if due_at > time.time() else 0


class Follower:
    def __init__(
        self, ctx: Context, names: Sequence[str] | None = None, group: str | None = None
    ) -> None:
        self.ctx = ctx
        self._names = names
        self._group = group
        self._stamp: object = None
        self._ingests: dict[str, Ingest] = {}
        self._streams: dict[str, Stream] = {}
        self._turns: dict[str, int] = {}
        """Orders the tables as the previous follower would have gone on."""
        self._seen: dict[str, TopicState] = {}
        self._rests_until: dict[str, float] = {}
        self._looks: dict[str, Future[dict[str, TopicState]]] = {}
        self._looked_at = self._reread_at = -math.inf
        self._steps: dict[Future[Progress], TableSpec] = {}
        self._last_busy = self._paced_until = time.monotonic()

    @property
    def idle_seconds(self) -> float:
        return 0 if self._steps else time.monotonic() - max(self._last_busy, self._paced_until)

    def warm_up(self) -> None:
        """While another follower still works: connect, and learn where the idle tables stand."""
        self.ctx.sources.look(specs := self._specs())
        for spec in specs:
            (store := self.ctx.store(spec)).warm_up()
            checkpoint = store.checkpoint()
            self._streams[spec.stream_name] = checkpoint.stream(spec.source_name)
            self._turns[spec.stream_name] = checkpoint.caught_up.get(spec.source_name) or 0

    def rounds(self) -> Generator[Round, None, None]:
        """What has finished, several times a second, until the caller leaves off.

        Commits under way then finish, and `last_round` gives them.
        """
        self._last_busy, specs = time.monotonic(), self._specs()
        writers = ThreadPoolExecutor(self.ctx.project.settings.ingest.concurrent_tables)
        # Each source is watched by itself, so that one that does not answer delays no other.
        watchers = ThreadPoolExecutor(32)
        try:
            while True:
                self._reread_table_files()
                try:
                    outages = self._look(specs := self._specs(), watchers)
                    self._start_steps(specs, writers)
                except Outage as error:  # The ledger may be back in a moment.
                    outages = [(spec, IngestResult(None, error)) for spec in specs]
                    time.sleep(_REST_WHILE_WAITING)
                if self._steps:
                    wait(self._steps, _LOOK_INTERVAL / 2, FIRST_COMPLETED)
                else:
                    time.sleep(_LOOK_INTERVAL / 2)
                yield outages + self.last_round()
        finally:
            writers.shutdown(cancel_futures=True)
            watchers.shutdown(cancel_futures=True)

    def last_round(self) -> Round:
        finished: Round = []
        for step in [step for step in self._steps if step.done()]:
            spec = self._steps.pop(step)
            self._streams.pop(spec.stream_name, None)
            if step.cancelled():
                continue
            if isinstance(error := step.exception(), Exception):
                finished.append((spec, IngestResult(None, error)))
                continue
            progress = step.result()
            if progress.counts["commits"]:
                # A busy table asks Kafka itself next time, since the last look may be long ago.
                self._seen.setdefault(spec.stream_name, None)
                self._last_busy = time.monotonic()
                self._wake_joins_of(spec.name)
                finished.append((spec, IngestResult(progress)))
            else:
                self._streams[spec.stream_name] = progress.checkpoint.stream(spec.source_name)
        return finished

    def _wake_joins_of(self, table: str) -> None:
        for ingest in list(self._ingests.values()):
            if table in ingest.spec.source.inputs:
                self._rests_until.pop(ingest.spec.stream_name, None)

    def _reread_table_files(self) -> None:
        if time.monotonic() - self._reread_at < _REREAD_INTERVAL:
            return
        self._reread_at = time.monotonic()
        # While an edit is under way, what ran until now keeps running.
        with suppress(UsageError, FileNotFoundError):
            if (stamp := files_stamp(self.ctx.project.root)) != self._stamp:
                self._stamp = stamp
                self.ctx, self._rests_until = self.ctx.reloaded(), {}

    def _specs(self) -> list[TableSpec]:
        project = self.ctx.project
        specs = project.group(self._group) if self._group else project.tables.values()
        return self.ctx.active_streams(s for s in specs if s.name in (self._names or [s.name]))

    def _look(self, specs: list[TableSpec], watchers: ThreadPoolExecutor) -> Round:
        for source in [source for source, look in self._looks.items() if look.done()]:
            self._seen |= self._looks.pop(source).result()
        # While tables wait for a writer, there is no hurry to find more.
        is_queued = len(self._steps) > self.ctx.project.settings.ingest.concurrent_tables
        if time.monotonic() - self._looked_at >= (
            _LOOK_WHILE_BUSY if is_queued else _LOOK_INTERVAL
        ):
            self._looked_at = time.monotonic()
            for watched in set(map(_watched, specs)) - self._looks.keys():
                its_tables = [spec for spec in specs if _watched(spec) == watched]
                self._looks[watched] = watchers.submit(self.ctx.look, its_tables)
        outages = []
        for spec in specs:
            if isinstance(error := self._seen.get(spec.stream_name), CoexistError):
                del self._seen[spec.stream_name]
                outages.append((spec, IngestResult(None, error)))
        return outages

    def _start_steps(self, specs: list[TableSpec], writers: ThreadPoolExecutor) -> None:
        busy = {spec.stream_name for spec in self._steps.values()}
        waiting = [
            spec
            for spec in specs
            if spec.stream_name in self._seen and spec.stream_name not in busy
        ]
        conditions = self.ctx.ledger.conditions.all() if waiting else {}
        for spec in sorted(waiting, key=lambda spec: self._turns.get(spec.stream_name, 0)):
            seen, condition = self._seen.pop(spec.stream_name), conditions[spec.stream_name]
            # Until a step has said where the table stands, one has to ask.
            stream = self._streams.get(spec.stream_name)
            is_rested = time.monotonic() >= self._rests_until.get(spec.stream_name, 0)
            is_ready = is_rested and condition.is_ready(spec)
            if is_ready and (stream is None or has_work(spec, stream, seen, condition)):
                self._steps[writers.submit(self._step, spec)] = spec

    def _step(self, spec: TableSpec) -> Progress:
        ctx, ingest = self.ctx, self._ingests.get(spec.stream_name)
        if not (ingest and ingest.project is ctx.project and ingest.spec == spec):
            ingest = self._ingests[spec.stream_name] = open_ingest(ctx, spec)
        try:
            progress = None if next_commit_at(ingest.store) else ingest.step()
        except Reapproved:
            progress = None  # The next round reads the table's file again.
        progress = progress or Progress(spec.name, ingest.store.checkpoint())
        rest: float = _REST_WHILE_WAITING if progress.waits_for else 0
        pause = max(0, next_commit_at(ingest.store) - time.time())
        self._rests_until[spec.stream_name] = time.monotonic() + max(rest, pause)
        if pause and spec.commit_interval is None:
            # A run that ended during so short a pause would only have to be launched again.
            self._paced_until = max(self._paced_until, time.monotonic() + pause)
        return progress


def _watched(spec: TableSpec) -> str:
    """Its source, or nothing for a join, which is watched in the register."""
    return spec.source_name if spec.source.topic else ""


def commits_in(finished: Round) -> list[tuple[TableSpec, int]]:
    return [(spec, one.progress.counts["commits"]) for spec, one in finished if one.progress]
