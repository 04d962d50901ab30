"""Starts and restarts connectors, since the embedded Kafka Connect does neither by itself."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from coexist_platform.core.errors import Outage
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.streaming import connector_access, resolve_source
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.project.project import Project
from coexist_platform.running.captured_tables import CapturedTables
from coexist_platform.sources.debezium.connect import Connector
from coexist_platform.sources.debezium.connector_settings import with_safe_defaults
from coexist_platform.sources.debezium.filters import with_wanted

_SHORTEST_WAIT, _LONGEST_WAIT = 5, 600


@dataclass
class KeptConnector:
    connector: Connector
    settings: Mapping[str, str]
    _look_at: float = 0
    _wait: float = _SHORTEST_WAIT

    def tend(self, reporter: Reporter, log: Path) -> None:
        """Restart failed tasks, with backoff. Even a brief registry outage fails a task."""
        if time.monotonic() < self._look_at:
            return
        with suppress(Outage):  # Connect is down, or the source has been retired.
            if (failure := self.connector.failure() or "").startswith("failed"):
                name = self.connector.name
                reporter.say(f"The connector {name} has {failure}; restarting it. See {log}")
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
    captured = CapturedTables(project)
    for name, given in project.settings.sources.items():
        if not given.has_embedded_connector or name in retired:
            continue
        source, wanted = resolve_source(project, name), captured.wanted(name)
        only, connector = given.connector.only_approved, Connector.of(name, source)
        # An empty list would stand for every table.
        if connector and (wanted or not only):
            settings = connector_access(given) | with_safe_defaults(name, source)
            dropped = captured.wanted(name, dropped=True)
            settings = with_wanted(settings, wanted, only=only, dropped=dropped)
            same = (
                k for k in running if (k.connector.name, k.settings) == (connector.name, settings)
            )
            if (kept := next(same, None)) is None:
                connector.configure(settings)
            started.append(kept or KeptConnector(connector, settings))
    return started
