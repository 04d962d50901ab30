"""The embedded Spark's shuffle files. They hold rows until its JVM collects its garbage."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from coexist_platform.model.project import Project
from coexist_platform.services.server import Server

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SCRATCH = "scratch"
_COLLECT_GARBAGE = "SELECT java_method('java.lang.System', 'gc') FROM VALUES (1)"
_WAITS = (0.3, 0.7, 2, 4, 8, 15)


def scratch_folder(project: Project) -> Path:
    return Server.of(project, "spark").folder / SCRATCH


def scratch_files(project: Project) -> dict[Path, float]:
    """Each with the time that it was written."""
    files = {}
    for folder, _, names in os.walk(scratch_folder(project)):
        for path in (Path(folder, name) for name in names):
            with suppress(FileNotFoundError):
                files[path] = path.stat().st_mtime
    return files


def release_scratch(project: Project, spark: Callable[[], SparkSession], before: float) -> None:
    """Have the older files removed. A job that still runs keeps its own, so it is waited for."""
    server = Server.of(project, "spark")
    for wait in _WAITS:
        if min(scratch_files(project).values(), default=before) >= before:
            return
        with FileLock(server.folder / "lock"):
            if server.process() is None:
                shutil.rmtree(scratch_folder(project), ignore_errors=True)
                return
        spark().sql(_COLLECT_GARBAGE).collect()
        time.sleep(wait)
