"""Dagster's UI and daemon, for one project."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx
import sqlalchemy as sa

from coexist_platform.core.errors import CoexistError, UsageError
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.credentials import credentials_of
from coexist_platform.embedded.drain_lock import drains_stopped
from coexist_platform.embedded.ports import HOST, answers
from coexist_platform.embedded.server import Server
from coexist_platform.embedded.ui_guard import TOKEN_VARIABLE
from coexist_platform.project.project import Project
from coexist_platform.project.scaffold import WORKSPACE

PROJECT_VARIABLE = "COEXIST_PROJECT"

_DATABASE_VARIABLE = "COEXIST_DAGSTER_DATABASE"
_IN_POSTGRESQL = f"storage: {{postgres: {{postgres_url: {{env: {_DATABASE_VARIABLE}}}}}}}\n"
_INSTANCE = """\
telemetry: {enabled: false}
nux: {enabled: false}
# Capturing a run's output costs more than a second for each launch.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
run_coordinator:
  module: dagster.core.run_coordinator
  class: QueuedRunCoordinator
  config: {dequeue_interval_seconds: 1, max_concurrent_runs: 25}
# Otherwise a new project's thousands of check results hold up the sensor that starts ingest.
sensors: {use_threads: true, num_workers: 4}
# This is what fails a run that has passed its `dagster/max_runtime`.
run_monitoring: {enabled: true}
retention:
  schedule:
    purge_after_days: {skipped: 1, failure: 30, success: 30}
  sensor:
    purge_after_days: {skipped: 1, failure: 30, success: 30}
"""


@contextmanager
def reserved_ui_port(project: Project, wanted: int | None, reporter: Reporter) -> Iterator[int]:
    server = Server.of(project, "dagster")
    with server.reserved_port(wanted or server.usual_port) as port:
        if wanted and port != wanted:
            cause = "It is in use by another program."
            remedy = "Stop that program, or choose another --port."
            raise UsageError(f"Port {wanted}", cause, remedy)
        if not wanted and port != server.usual_port:
            reporter.say(f"Port {server.usual_port} is in use, so the UI takes port {port}")
        yield port


def start_dagster(project: Project, port: int) -> None:
    server = Server.of(project, "dagster")
    server.folder.mkdir(parents=True, exist_ok=True)
    database = project.settings.dagster.database
    # The rest of the file is the user's to edit.
    instance = server.folder / "dagster.yaml"
    kept = instance.read_text().replace(_IN_POSTGRESQL, "") if instance.exists() else _INSTANCE
    instance.write_text(_IN_POSTGRESQL * bool(database) + kept)
    if not (workspace := project.root / "workspace.yaml").exists():
        workspace = server.folder / "workspace.yaml"
        workspace.write_text(WORKSPACE)
    command = [
        sys.executable,
        "-m",
        "coexist_platform.defs.serving",
        "dev",
        "--workspace",
        str(workspace),
    ]
    command += ["--host", HOST, "--port", str(port), "--log-level", "warning"]
    environment = {"DAGSTER_HOME": str(server.folder), PROJECT_VARIABLE: str(project.root)}
    # Each of Dagster's processes would warn of Dagster's own use of a beta parameter.
    environment["PYTHONWARNINGS"] = "ignore:Parameter `owners`"
    environment[TOKEN_VARIABLE] = token = credentials_of(project).dagster
    if database:
        # Dagster's SQL does not run on psycopg 3, which is SQLAlchemy's default.
        url = sa.make_url(database.url).set(
            drivername="postgresql+psycopg2", password=database.plain_password
        )
        environment[_DATABASE_VARIABLE] = url.render_as_string(hide_password=False)
    server.start(
        command,
        port,
        lambda: answers(port, "/server_info", f"Bearer {token}"),
        environment,
        cwd=project.root,
    )
    if not _has_loaded(project):
        cause = "Dagster cannot load the project's definitions."
        remedy = (
            f"The error is in {server.log}. Look to the Python files in assets/ and resources/."
        )
        raise CoexistError(str(project.root), cause, remedy)


def ui_address(project: Project) -> str:
    return (
        f"http://{Server.of(project, 'dagster').address}/?token={credentials_of(project).dagster}"
    )


def reload_definitions(project: Project) -> None:
    """Reload Dagster's code location. Runs in progress are not affected."""
    with suppress(httpx.HTTPError):
        ask_dagster(project, "mutation {reloadWorkspace {__typename}}")


def ask_dagster(project: Project, query: str, **variables: object) -> Any:
    url = f"http://{Server.of(project, 'dagster').address}/graphql"
    headers = {"Authorization": f"Bearer {credentials_of(project).dagster}"}
    body = {"query": query, "variables": variables}
    answer = httpx.post(url, json=body, headers=headers, trust_env=False, timeout=120)
    return answer.raise_for_status().json()["data"]


def _has_loaded(project: Project) -> bool:
    query = (
        "{workspaceOrError {... on Workspace {locationEntries {locationOrLoadError {__typename}}}}}"
    )
    return "PythonError" not in str(ask_dagster(project, query))


def stop_dagster(project: Project) -> None:
    with drains_stopped(project):
        Server.of(project, "dagster").stop()
