"""Starts and restarts connectors, since the embedded Kafka Connect does neither by itself."""

import time
from contextlib import suppress
from dataclasses import dataclass

from coexist_platform.core.errors import Outage
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.streaming import connector_access, resolve_source
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.project.project import Project
from coexist_platform.sources.debezium.connect import Connector
from coexist_platform.sources.debezium.connector_settings import with_safe_defaults

_SHORTEST_WAIT, _LONGEST_WAIT = 5, 600


@dataclass
class KeptConnector:
    connector: Connector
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


def start_connectors(project: Project) -> list[KeptConnector]:
    """Start each configured connector. It resumes from its stored offsets."""
    started, retired = [], Ledger(project).decisions.retired()
    for name, given in project.settings.sources.items():
        if given.connector.settings and not given.kafka and name not in retired:
            source = resolve_source(project, name)
            if connector := Connector.of(name, source):
                connector.configure(connector_access(given) | with_safe_defaults(name, source))
                started.append(KeptConnector(connector))
    return started
