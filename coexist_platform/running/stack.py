"""Runs a project's embedded servers together, and restarts one that dies."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from coexist_platform.core.errors import CoexistError
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded import streaming
from coexist_platform.embedded.dagster import (
    reload_definitions,
    reserved_ui_port,
    start_dagster,
    stop_dagster,
    ui_address,
)
from coexist_platform.embedded.java import find_java
from coexist_platform.embedded.leftovers import stack_lock, stop_leftovers
from coexist_platform.embedded.server import Server
from coexist_platform.embedded.spark import SparkAccess
from coexist_platform.project.loader import files_stamp, load_project, tables_stamp
from coexist_platform.project.permissions import protect
from coexist_platform.project.project import Project
from coexist_platform.project.settings import SourceSettings
from coexist_platform.running.connectors import KeptConnector, start_connectors

_SHORTEST_LIFE = 60
_WAIT_AFTER_REFUSAL = 30


class Stack:
    def __init__(self, project: Project, reporter: Reporter, port: int, exits: ExitStack) -> None:
        self.project = project
        self._reporter = reporter
        self._port = port
        self._exits = exits
        self._starters: dict[str, Callable[[], object]] = {}
        self._restarted: dict[str, float] = {}
        self._connectors: list[KeptConnector] = []
        self._applied: list[tuple[Path, int]] | None = None
        self._retry_at = 0.0
        self._shown: list[tuple[Path, int]] | None = None

    def run(
        self, name: str, start: Callable[[], object], stop: Callable[[], None] | None = None
    ) -> None:
        """Start a server now. Servers stop in the opposite order."""
        self._exits.callback(_despite_interrupt, stop or Server.of(self.project, name).stop)
        self._starters[name] = start
        start()

    def add_source(self, name: str, source: SourceSettings) -> None:
        self.project = self.project.with_source(name, source)

    def run_streaming(self) -> None:
        self._reporter.say("Starting Kafka, the schema registry and Kafka Connect")
        self.run("kafka", partial(streaming.start_kafka, self.project, self._reporter))
        self.run("registry", partial(streaming.start_registry, self.project, self._reporter))
        self.run("connect", self._start_connect)

    def run_register(self) -> str:
        """Start Dagster, and keep Spark once a run has started it. Returns the UI's address."""
        if not self.project.settings.spark.remote:
            spark = SparkAccess(self.project, self._reporter)
            self._exits.callback(_despite_interrupt, spark.close)
            spark.join()
        self._reporter.say("Starting Dagster")
        self._shown = tables_stamp(self.project.root)
        start = partial(start_dagster, self.project, self._port)
        self.run("dagster", start, partial(stop_dagster, self.project))
        return ui_address(self.project)

    def tend(self) -> None:
        for name, start in self._starters.items():
            server = Server.of(self.project, name)
            if server.process() is None:
                if time.monotonic() - self._restarted.get(name, -_SHORTEST_LIFE) < _SHORTEST_LIFE:
                    cause = "It keeps stopping."
                    raise CoexistError(f"The embedded {name}", cause, f"See {server.log}.")
                self._reporter.say(f"The embedded {name} has stopped; starting it again")
                server.stop()  # Its child processes may still be using its port.
                start()
                self._restarted[name] = time.monotonic()
        for connector in self._connectors:
            connector.tend(self._reporter, Server.of(self.project, "connect").log)
        with suppress(FileNotFoundError):  # An editor is replacing a file.
            if self._applied is not None and time.monotonic() >= self._retry_at:
                self._follow_files()
            if self._shown not in (None, stamp := tables_stamp(self.project.root)):
                self._shown = stamp
                reload_definitions(self.project)

    def _start_connect(self) -> None:
        streaming.start_connect(self.project, self._reporter)
        self._connectors, self._applied = start_connectors(self.project), []

    def _follow_files(self) -> None:
        """Gives the connectors what has been approved since, and their edited settings."""
        if (stamp := files_stamp(self.project.root)) == self._applied:
            return
        try:
            edited = load_project(self.project.root)
            for name, source in self.project.settings.sources.items():
                connector = edited.source(name).connector
                source = source.but(connector=connector) if connector.settings else source
                edited = edited.with_source(name, source)
            self._connectors = start_connectors(edited, self._connectors)
            self.project, self._applied = edited, stamp
        except CoexistError as error:
            self._retry_at = time.monotonic() + _WAIT_AFTER_REFUSAL
            self._reporter.say(f"The connectors keep their settings. {error}")


def _despite_interrupt(stop: Callable[[], None]) -> None:
    """A signal that comes while the servers are already stopping must not leave one running."""
    try:
        stop()
    except KeyboardInterrupt:
        stop()
        raise


def needs_streaming(project: Project) -> bool:
    sources = project.settings.sources.values()
    return not sources or any(source.kafka is None for source in sources)


@contextmanager
def open_stack(project: Project, port: int | None, reporter: Reporter) -> Iterator[Stack]:
    if needs_streaming(project) or not project.settings.spark.remote:
        find_java()
    protect(project)
    with _alone(project), ExitStack() as exits:
        stop_leftovers(project, but=["spark"])  # A running Spark is reused, as it starts slowly.
        ui_port = exits.enter_context(reserved_ui_port(project, port, reporter))
        yield Stack(project, reporter, ui_port, exits)


def take_down(project: Project) -> list[str]:
    with _alone(project):
        return stop_leftovers(project)


def _alone(project: Project) -> AbstractContextManager[object]:
    cause = "`coexist up` or `coexist demo` already runs for this project."
    refusal = CoexistError(str(project.root), cause, "Use that one, or stop it first.")
    return stack_lock(project).holding(0.2, refusal)
