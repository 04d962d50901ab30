"""Builds a project's Dagster code location from the built-in and the user's definitions."""

import os
import sys
from pathlib import Path

import dagster as dg

from coexist_platform.defs.placement import Placement
from coexist_platform.defs.register import RegisterResource
from coexist_platform.defs.register_definitions import register_definitions
from coexist_platform.defs.resources import SparkResource, StorageResource
from coexist_platform.defs.user_code import user_definitions
from coexist_platform.embedded.dagster import PROJECT_VARIABLE


def project_definitions(folder: Path | None = None) -> dg.Definitions:
    root = str((folder or _project_folder()).resolve())
    ours = register_definitions(RegisterResource(project=root), Placement())
    theirs = user_definitions(Path(root))
    for_theirs = dg.Definitions(
        resources={"storage": StorageResource(project=root), "spark": SparkResource(project=root)},
        # A process for each step would cost several seconds apiece.
        executor=None if theirs.executor else dg.in_process_executor,
    )
    return dg.Definitions.merge(ours, for_theirs, theirs)


def _project_folder() -> Path:
    if named := os.environ.get(PROJECT_VARIABLE):
        return Path(named)
    # Dagster puts a location's `working_directory` first on sys.path, but does not chdir to it.
    candidates = (Path(sys.path[0]), Path.cwd())
    return next((folder for folder in candidates if (folder / "assets").is_dir()), Path.cwd())
