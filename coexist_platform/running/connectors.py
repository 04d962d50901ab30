"""Starts and restarts connectors, since the embedded Kafka Connect does neither by itself."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from coexist_platform.core.errors import Outage
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.streaming import connector_access, resolve_source
from coexist_platform.io.locations import is_there
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSource
from coexist_platform.sources.debezium.connect import Connector
from coexist_platform.sources.debezium.connector_settings import with_safe_defaults
from coexist_platform.sources.debezium.filters import wanted_by, with_wanted
from coexist_platform.table.hudi.table import HudiTable

_SHORTEST_WAIT, _LONGEST_WAIT = 5, 600


@dataclass
class KeptConnector:
    connector: Connector
    settings: Mapping[str, str]
    _look_at: float = 0
    _wait: float = _SHORTEST_WAIT

    def tend(self, reporter: Reporter) -> None:
        """Restart failed tasks, with backoff. Even a brief registry outage fails a task."""
        if time.monotonic() < self._look_at:
            return
        with suppress(Outage):  # Connect is down, or the source has been retired.
            if (failure := self.connector.failure() or "").startswith("failed"):
                reporter.say(f"The connector {self.connector.name} has {failure}; restarting it")
                self.connector.restart_what_failed()
                self._wait = min(2 * self._wait, _LONGEST_WAIT)
            else:
                self._wait = _SHORTEST_WAIT
        self._look_at = time.monotonic() + self._wait


def start_connectors(
    project: Project, running: Sequence[KeptConnector] = ()
) -> list[KeptConnector]:
    """Start each configured connector, or restart it with other settings, from its offsets."""
    started, retired = [], Ledger(project).decisions.retired()
    for name, given in project.settings.sources.items():
        if not given.connector.settings or given.kafka or name in retired:
            continue
        source, wanted = resolve_source(project, name), wanted_by(_approved(project, name))
        only, connector = given.connector.only_approved, Connector.of(name, source)
        # An empty list would stand for every table.
        if connector and (wanted or not only):
            settings = connector_access(given) | with_safe_defaults(name, source)
            settings = with_wanted(settings, wanted, only=only)
            same = (
                k for k in running if (k.connector.name, k.settings) == (connector.name, settings)
            )
            if (kept := next(same, None)) is None:
                connector.configure(settings)
            started.append(kept or KeptConnector(connector, settings))
    return started


def _approved(project: Project, source: str) -> Iterator[TableSource]:
    """A table whose file or approval is missing for a while must not miss changes meanwhile."""
    for approval in project.approvals.values():
        if written := approval.decisions["sources"].get(source):
            yield TableSource.model_validate(written)
    for name, spec in project.unapproved.items():
        if source in spec.sources and is_there(HudiTable.of(project, name).path):
            yield spec.sources[source]
