"""Finds and stops embedded servers that a killed command has left running."""

from collections.abc import Collection

from coexist_platform.core.errors import CoexistError
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.server import Server
from coexist_platform.embedded.spark import SparkAccess
from coexist_platform.io.locks import Lock
from coexist_platform.project.project import Project


def stack_lock(project: Project) -> Lock:
    """Held by the command that runs the project's servers."""
    return Lock(project.state_folder / "run" / "stack.lock")


def leftovers_warning(project: Project) -> CoexistError | None:
    names = [server.name for server in Server.all_of(project) if _is_left_over(project, server)]
    if not names or stack_lock(project).is_held():
        return None
    cause = f"A command that was killed has left these running: {', '.join(names)}."
    return CoexistError("Embedded servers", cause, "`coexist down` stops them.")


def stop_leftovers(project: Project, but: Collection[str] = ()) -> list[str]:
    """Stop leftover servers and return their names. The caller must have `stack_lock`."""
    from coexist_platform.embedded.dagster import stop_dagster
    from coexist_platform.embedded.postgresql import PostgreSQL

    stopped = []
    for server in Server.all_of(project):
        if server.name not in but and _is_left_over(project, server):
            if server.name == "dagster":
                stop_dagster(project)
            elif server.name == "postgresql":
                PostgreSQL(project).stop()
            else:
                server.stop()
            stopped.append(server.name)
    return stopped


def _is_left_over(project: Project, server: Server) -> bool:
    """Spark is shared between commands, so it is a leftover only if none is using it."""
    is_running = bool(server.family())
    return is_running and not (
        server.name == "spark" and SparkAccess(project, Reporter()).has_users
    )
