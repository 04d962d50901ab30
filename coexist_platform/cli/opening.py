from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from coexist_platform.cli.options import HERE
from coexist_platform.cli.terminal import reporter, say
from coexist_platform.core.remarks import by_text, some_of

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
    for error in project.unsigned:
        say(f"Warning: {error}")
    waiting = [n for n in project.proposals if n in (names or [n]) and n not in project.broken]
    for summary, tables in by_text((n, project.proposals[n].summary) for n in waiting).items():
        say(f"Warning: {some_of(tables)}: {summary}")


def chosen_folder(context: typer.Context, project: Path) -> Path:
    """--project may come before the subcommand or after it."""
    return Path(context.obj) if project == HERE else project
