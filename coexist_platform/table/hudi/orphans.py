"""Removes orphan files: data files whose write is not on the timeline.

A task can outlive its cancelled job for a moment, and create a file after the write was rolled
back. Hudi takes such a file to be committed as soon as it is older than the active timeline.
"""

from datetime import UTC, datetime, timedelta

from coexist_platform.core.point import instant_time
from coexist_platform.io.locations import Location, matching, remove_tree
from coexist_platform.table.hudi.file_groups import data_files
from coexist_platform.table.hudi.timeline import all_instants

# Hudi writes a marker before its file, so markers are kept until no late file can appear.
_MARKERS_KEPT = timedelta(minutes=10)


def remove_orphans(table: Location) -> None:
    """Finds them by Hudi's write markers, so a table without markers is never listed."""
    for markers in matching(table / ".hoodie" / ".temp", "[0-9]" * 17):
        time = markers.name
        if any(all_instants(table, time, time, metadata=False)):
            continue
        for file in data_files(table):
            if file.instant == time:
                file.path.unlink(missing_ok=True)
        if time < instant_time(datetime.now(UTC) - _MARKERS_KEPT):
            remove_tree(markers)
