from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from coexist_platform.cli.options import HERE
from coexist_platform.cli.terminal import reporter, say

if TYPE_CHECKING:
    from coexist_platform.context import Context
    from coexist_platform.project.project import Project


def project_context(folder: Path) -> AbstractContextManager[Context]:
    """Commands import what they use only when they run, so that --help answers at once."""
    from coexist_platform.context import open_context
    from coexist_platform.project.loader import load_project

    return open_context(load_project(folder), reporter)


def warn_of_proposals(project: Project, names: Sequence[str] | None = None) -> None:
    for name in project.fallbacks.keys() & set(names or ()):
        say(f"Warning: {project.fallbacks[name].error} Its last approved decisions apply.")
    for name, proposal in project.proposals.items():
        if name in (names or [name]) and name not in project.broken:
            say(f"Warning: {name}: {proposal.summary}")


def chosen_folder(context: typer.Context, project: Path) -> Path:
    """--project may come before the subcommand or after it."""
    return Path(context.obj) if project == HERE else project
