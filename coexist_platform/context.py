"""Everything that work on a project's tables needs, opened once."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from coexist_platform.core.errors import CoexistError
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.drain_lock import DrainLock
from coexist_platform.embedded.spark import SparkAccess
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.project.join_links import all_inputs, inputs_first
from coexist_platform.project.loader import load_project
from coexist_platform.project.ownership import Retirement
from coexist_platform.project.project import Project
from coexist_platform.project.settings import DEFAULT_GROUP
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.connections import Sources, TopicState
from coexist_platform.table.hudi.spark_calls import GetSpark
from coexist_platform.table.hudi.table import HudiTable
from coexist_platform.table.join_extent import join_extent
from coexist_platform.table.stored import StoredTable


@dataclass(frozen=True)
class Context:
    project: Project
    sources: Sources
    ledger: Ledger
    spark: GetSpark

    def store(self, spec: TableSpec) -> StoredTable:
        return StoredTable(self.project, spec, self.spark, self.ledger)

    def reloaded(self) -> Self:
        """With the table files as they are now. Storage and what is read stay as they were."""
        edited = load_project(self.project.root)
        sources = {
            name: self.project.source(name).but(write_back=source.write_back)
            for name, source in edited.settings.sources.items()
        }
        settings = self.project.settings
        settings = settings.but(ingest=edited.settings.ingest, sources=settings.sources | sources)
        return replace(self, project=replace(edited, settings=settings))

    def drain_lock(self, group: str = DEFAULT_GROUP) -> DrainLock:
        return DrainLock(self.project, group, self.ledger.database.lock)

    def is_draining(self, table: str | None = None) -> bool:
        """Whether Dagster has a run for that table's group, or for any."""
        ingest = self.project.settings.ingest
        groups = [ingest.group_of(table)] if table else ingest.group_names
        return any(self.drain_lock(group).is_taken for group in groups)

    @property
    def retired(self) -> dict[str, Retirement]:
        return self.ledger.decisions.retired()

    def active_streams(self, specs: Iterable[TableSpec]) -> list[TableSpec]:
        """Each table through each of its sources that is not retired."""
        retired = self.retired
        return [one for spec in specs for one in spec.streams if one.source_name not in retired]

    def with_inputs(self, streams: Sequence[TableSpec]) -> list[list[TableSpec]]:
        """These streams and all that they are joined from, in the order in which changes flow."""
        tables = self.project.tables
        inputs = {name for one in streams if one.source.root for name in all_inputs(tables, one)}
        more = self.active_streams(tables[name] for name in sorted(inputs))
        every = {one.stream_name: one for one in (*more, *streams)}.values()
        levels = inputs_first(tables, (one.name for one in every))
        return [[one for one in every if one.name in level] for level in map(set, levels)]

    def inputs(self, spec: TableSpec) -> list[StoredTable]:
        return [self.store(self.project.table(name)) for name in spec.source.inputs]

    def look(self, streams: Sequence[TableSpec]) -> dict[str, TopicState]:
        """How far each stream's topic goes, or the journals of its inputs."""
        seen = self.sources.look(streams)
        for spec in (spec for spec in streams if spec.source.root):
            try:
                checkpoints = [store.checkpoint() for store in self.inputs(spec)]
                seen[spec.stream_name] = join_extent(spec, checkpoints)
            except CoexistError as error:
                seen[spec.stream_name] = error
        return seen

    def cached(self) -> "Context":
        """For one pass that only reads. It reads each table's last commit once."""
        return _CachedContext(self.project, self.sources, self.ledger, self.spark)

    def uncached(self) -> "Context":
        """For comparing a table with what moves on meanwhile, such as a cursor in the ledger."""
        return self


@dataclass(frozen=True)
class _CachedContext(Context):
    _stores: dict[str, StoredTable] = field(default_factory=dict, init=False)
    _tables: dict[str, HudiTable] = field(default_factory=dict, init=False)

    def store(self, spec: TableSpec) -> StoredTable:
        store = self._stores.get(spec.stream_name)
        if not store or store.spec != spec:
            store = self._stores[spec.stream_name] = super().store(spec)
            store.table = self._tables.setdefault(spec.name, store.table.cached())
        return store

    @cached_property
    def retired(self) -> dict[str, Retirement]:
        return super().retired

    def cached(self) -> Context:
        return self

    def uncached(self) -> Context:
        return Context(self.project, self.sources, self.ledger, self.spark)


@contextmanager
def open_context(project: Project, reporter: Reporter) -> Iterator[Context]:
    """Neither Kafka nor Spark is reached until something needs it."""
    with Sources(project) as sources, SparkAccess(project, reporter) as spark:
        yield Context(project, sources, Ledger(project), spark)
