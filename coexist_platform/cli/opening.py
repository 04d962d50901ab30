from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from coexist_platform.cli.options import HERE
from coexist_platform.cli.terminal import reporter

if TYPE_CHECKING:
    from coexist_platform.ingest.workbench import Workbench


def workbench(folder: Path) -> AbstractContextManager[Workbench]:
    """Commands import what they use only when they run, so that --help answers at once."""
    from coexist_platform.config.loader import load_project
    from coexist_platform.ingest.workbench import open_workbench

    return open_workbench(load_project(folder), reporter)


def chosen_folder(context: typer.Context, project: Path) -> Path:
    """--project may come before the subcommand or after it."""
    return Path(context.obj) if project == HERE else project
