"""Where a project keeps its files."""

from pathlib import Path

from coexist_platform.io.bucket import Bucket
from coexist_platform.io.locations import Location
from coexist_platform.io.objects import ObjectPath
from coexist_platform.project.project import Project


def storage_of(project: Project) -> Location:
    settings = project.settings.storage
    if not settings.is_bucket:
        # Resolved, since hudi-rs cannot follow `..`.
        return (project.root / Path(settings.path).expanduser()).resolve()
    bucket, _, prefix = settings.path.partition("://")[2].partition("/")
    return ObjectPath(Bucket(bucket, settings), prefix.strip("/"))


def spills_folder(project: Project) -> Path:
    return project.state_folder / "spill"
