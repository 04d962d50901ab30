"""State for one round of checks. Caches the source lookups that several tables share."""

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, TypeVar

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.capture import SourceCapture
from coexist_platform.sources.connections import TopicState

Answer = TypeVar("Answer")


class Inspection:
    def __init__(
        self, ctx: Context, *, thorough: bool = True, scans: bool = True, tables: Iterable[str] = ()
    ) -> None:
        """Kafka is asked about `tables` all at once. Without `scans`, no table's keys are read."""
        self.ctx = ctx
        self.thorough = thorough
        self.scans = scans
        self._expected = [ctx.project.tables[t] for t in tables if t in ctx.project.tables]
        self._topics: dict[str, TopicState] = {}
        self._answers: dict[Hashable, Any] = {}

    @classmethod
    def quick(cls, ctx: Context, tables: Iterable[str]) -> "Inspection":
        """Quick enough for a sensor."""
        return cls(ctx.cached(), thorough=False, scans=False, tables=tables)

    def anew(self) -> "Inspection":
        """Reads the tables again, and remembers only the servers that have not answered."""
        again = Inspection(self.ctx.uncached(), thorough=self.thorough, scans=self.scans)
        again._answers = {q: a for q, a in self._answers.items() if isinstance(a, CoexistError)}
        return again

    def once(self, question: Hashable, ask: Callable[[], Answer]) -> Answer:
        """Call `ask` once per key. Errors are cached too, so that an outage costs one timeout."""
        if question not in self._answers:
            try:
                self._answers[question] = ask()
            except CoexistError as error:
                self._answers[question] = error
        if isinstance(self._answers[question], CoexistError):
            raise self._answers[question]
        answer: Answer = self._answers[question]
        return answer

    def has_kafka(self, source: str) -> bool:
        return self.once(("has kafka", source), partial(self.ctx.sources.has_kafka, source))

    def topic(self, spec: TableSpec) -> TopicState:
        if spec.stream_name not in self._topics:
            expected = (
                s for t in self._expected for s in t.streams if s.source_name == spec.source_name
            )
            self.once(("kafka", spec.source_name), partial(self._reach, spec))
            self._topics |= self.ctx.sources.look(
                [spec, *(s for s in expected if s.stream_name not in self._topics)]
            )
        return self._topics[spec.stream_name]

    def capture(self, source: str) -> SourceCapture:
        ask = partial(SourceCapture, self.ctx.sources, source, has_kafka=self.has_kafka(source))
        return self.once(("capture", source), ask)

    def _reach(self, spec: TableSpec) -> None:
        self.ctx.sources.cluster(spec.source_name).extent(spec.source.topic)
