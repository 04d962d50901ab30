"""Chooses the point at which a query sees each of its tables."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from coexist_platform.core.errors import HistoryUnavailable
from coexist_platform.core.point import Point, When
from coexist_platform.project.project import Project
from coexist_platform.read.points import point_at
from coexist_platform.table.stored import StoredTable


def query_points(
    project: Project, stores: Sequence[StoredTable], as_of: When | None
) -> dict[str, Point | None]:
    points = {store.name: point_at(store, as_of, of_rows=True) for store in stores}
    by_source = defaultdict(list)
    for store in stores:
        if points[store.name] and not (store.spec.has_several_sources or store.spec.inputs):
            by_source[store.spec.source_name].append(store)
    for together in (its for its in by_source.values() if len(its) > 1):
        # Loaded only now, so that a query of one table needs no Kafka client.
        from coexist_platform.read.together import nearest_common_points

        with suppress(HistoryUnavailable):  # Then each is read as of its own commit.
            points |= nearest_common_points(project, together, as_of)
    return points
