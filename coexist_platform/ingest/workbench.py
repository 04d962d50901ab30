"""Everything that work on a project's tables needs, opened once."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from coexist_platform.config.loader import load_project
from coexist_platform.config.table_files import remember_settings
from coexist_platform.debezium.schema_file import SchemaFile
from coexist_platform.hudi.spark_calls import GetSpark
from coexist_platform.ingest.exclusions import apply_exclusions
from coexist_platform.ingest.feeds import Feed, KafkaFeed
from coexist_platform.ingest.intake import Intake
from coexist_platform.ingest.references import References
from coexist_platform.ingest.sources import Sources
from coexist_platform.ingest.store import Store
from coexist_platform.ingest.suppression import Suppression
from coexist_platform.ingest.table_ingest import TableIngest
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.model.project import Project
from coexist_platform.model.reporting import Reporter
from coexist_platform.model.settings import DEFAULT_GROUP
from coexist_platform.model.table_spec import TableSpec
from coexist_platform.services.drain_lock import DrainLock
from coexist_platform.services.spark import SparkAccess


@dataclass(frozen=True)
class Workbench:
    project: Project
    sources: Sources
    ledger: Ledger
    spark: GetSpark

    def store(self, spec: TableSpec) -> Store:
        return Store(self.project, spec, self.spark, self.ledger)

    def reloaded(self) -> Self:
        """With the table files as they are now. Connections and storage stay as they were."""
        edited = load_project(self.project.root)
        settings = self.project.settings.but(ingest=edited.settings.ingest)
        return replace(self, project=replace(edited, settings=settings))

    def drain_lock(self, group: str = DEFAULT_GROUP) -> DrainLock:
        return DrainLock(self.project, group, self.ledger.database.lock)

    def is_draining(self, table: str | None = None) -> bool:
        """Whether Dagster has a run for that table's group, or for any."""
        ingest = self.project.settings.ingest
        groups = [ingest.group_of(table)] if table else ingest.group_names
        return any(self.drain_lock(group).is_taken for group in groups)

    def intake(self, spec: TableSpec) -> Intake:
        project, ledger = self.project, self.ledger
        references = References(project, spec, ledger, self.sources, self.store)
        return Intake(
            project, spec, self.store(spec), ledger, Suppression(project, spec, ledger), references
        )

    def flowing_into(self, specs: Iterable[TableSpec]) -> list[TableSpec]:
        """Each table through each of its sources that is not retired."""
        retired = self.ledger.decisions.retired()
        return [one for spec in specs for one in spec.intakes if one.source_name not in retired]

    def ingest(
        self, spec: TableSpec, feed: Feed | None = None, schemas: SchemaFile | None = None
    ) -> TableIngest:
        """From the table's topic, unless another feed is given."""
        remember_settings(self.project, spec)
        return TableIngest(
            self.intake(spec),
            partial(self.apply_exclusions, spec),
            feed or KafkaFeed(spec, self.sources),
            self.sources.decoder(spec, schemas),
            self.project.settings.ingest.batch_size,
            str(schemas.path) if schemas else None,
        )

    def apply_exclusions(self, spec: TableSpec) -> list[str]:
        """Returns the columns that a newly approved `exclude` has cleared."""
        return apply_exclusions(self.project, spec, self.store(spec), self.ledger, self.sources)


@contextmanager
def open_workbench(project: Project, reporter: Reporter) -> Iterator[Workbench]:
    """Neither Kafka nor Spark is reached until something needs it."""
    with Sources(project) as sources, SparkAccess(project, reporter) as spark:
        yield Workbench(project, sources, Ledger(project), spark)
