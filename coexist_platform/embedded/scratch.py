"""Finds and removes Spark's and hudi-rs's shuffle and spill files, which contain row values."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import psutil
from filelock import FileLock

from coexist_platform.embedded.server import Server
from coexist_platform.io.locations import remove_tree
from coexist_platform.io.spills import clear_abandoned
from coexist_platform.project.locations import spills_folder
from coexist_platform.project.project import Project

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SCRATCH = "scratch"
JAVA_TEMP = f"{SCRATCH}/tmp"
# Libraries that the JVM unpacks there and needs while it runs.
_PROGRAMS = (".so", ".dylib", ".jnilib", ".lck", ".class", ".jar")
_COLLECT_GARBAGE = "SELECT java_method('java.lang.System', 'gc') FROM VALUES (1)"
_WAITS = (0.3, 0.7, 2, 4, 8, 15)


def scratch_folder(project: Project) -> Path:
    return Server.of(project, "spark").folder / SCRATCH


def scratch_files(project: Project) -> dict[Path, float]:
    """Each scratch file, with its modification time."""
    files = {}
    for folder, _, names in chain(*map(os.walk, [scratch_folder(project), spills_folder(project)])):
        for path in (Path(folder, name) for name in names if not name.endswith(_PROGRAMS)):
            with suppress(FileNotFoundError):
                files[path] = path.stat().st_mtime
    return files


def release_scratch(project: Project, spark: Callable[[], SparkSession], before: float) -> None:
    """Remove scratch files older than `before`, waiting a while for jobs that still use them."""
    server = Server.of(project, "spark")
    for wait in _WAITS:
        clear_abandoned(spills_folder(project))
        if not (old := [path for path, at in scratch_files(project).items() if at < before]):
            return
        with FileLock(server.folder / "lock"):
            if (process := server.process()) is None:
                remove_tree(scratch_folder(project))
                if not any(path.exists() for path in old):
                    return
        if process:
            _remove_closed_spills(process, old)
            spark().sql(_COLLECT_GARBAGE).collect()
        time.sleep(wait)


def _remove_closed_spills(spark: psutil.Process, files: Iterable[Path]) -> None:
    """Hudi removes a failed task's spill only when its JVM ends."""
    spills = [file for file in files if file.parent.name.startswith("hudi-BITCASK")]
    with suppress(psutil.NoSuchProcess):
        in_use = {Path(file.path).parent.name for file in spark.open_files()}
        for spill in (spill for spill in spills if spill.parent.name not in in_use):
            spill.unlink(missing_ok=True)
