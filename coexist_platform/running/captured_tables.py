"""What the embedded connectors have been asked to capture. Only a drop takes a table out.

A table whose file or approval is missing for a while, as after `git stash`, must not miss changes
meanwhile, nor have its secrets sent.
"""

import json
from typing import Any

from coexist_platform.core.errors import later_release
from coexist_platform.io.atomic import replacing
from coexist_platform.project.project import Project
from coexist_platform.project.table_source import TableSource
from coexist_platform.sources.debezium.filters import Wanted, wanted_by

_FORMAT = 1


class CapturedTables:
    def __init__(self, project: Project) -> None:
        """Adds what the project has approved to the record."""
        path = project.state_folder / "captured.json"
        stored: dict[str, Any] = (
            json.loads(path.read_text()) if path.exists() else {"format": _FORMAT, "tables": {}}
        )
        if stored["format"] > _FORMAT:
            raise later_release(path, "this file", stored["format"])
        tables = dict(stored["tables"])
        for name, approval in project.approvals.items():
            # A broken table's last approval may be among the lines that are damaged.
            if name not in project.broken or name not in tables:
                tables[name] = approval.decisions["sources"]
        if tables != stored["tables"]:
            with replacing(path, path.with_suffix(".draft")) as out:
                out.write(json.dumps({"format": _FORMAT, "tables": tables}).encode())
        self._tables, self._dropped = tables, project.drops.keys() - project.approvals.keys()

    def wanted(self, source: str, *, dropped: bool = False) -> Wanted:
        return wanted_by(
            TableSource.model_validate(sources[source])
            for name, sources in self._tables.items()
            if source in sources and (name in self._dropped) == dropped
        )
