"""mcp."""

from contextlib import suppress
from typing import Annotated

import typer

from coexist_platform.cli.options import HERE, ProjectFolder


def mcp(
    project: ProjectFolder = HERE,
    agent: Annotated[
        str, typer.Option(metavar="NAME", help="Its drafts and its reads go under this name.")
    ] = "agent",
) -> None:
    """Serve an agent over stdio. It can look, draft and plan, and can make nothing run."""
    from coexist_platform.agent.server import agent_server
    from coexist_platform.agent.session import Session
    from coexist_platform.core.signature import signed
    from coexist_platform.project.loader import load_project

    session = Session(load_project(project, to_review=True).root, signed(agent).by)
    with suppress(KeyboardInterrupt):
        agent_server(session).run()
