"""Which point a read of rows is to show, recorded if the reader gives its name.

The ledger and Kafka are loaded only on demand: a plain read needs no right to write, or to connect.
"""

from collections.abc import Sequence

from coexist_platform.model.errors import UsageError
from coexist_platform.model.point import Point, When
from coexist_platform.model.project import Project
from coexist_platform.model.reporting import Reporter
from coexist_platform.reading.consumer import Consumer
from coexist_platform.reading.points import point_at
from coexist_platform.reading.stored import Stored


def consumer_of(project: Project, stored: Stored, name: str | None) -> Consumer | None:
    if name is None:
        return None
    from coexist_platform.ledger.ledger import Ledger

    return Consumer(name, stored, Ledger(project).consumers)


def version_point(
    project: Project, stored: Stored, as_of: When | None, consumer: str | None, seen_by: str | None
) -> Point | None:
    witness = consumer_of(project, stored, seen_by)
    point = witness.last_seen(as_of) if witness else point_at(stored, as_of)
    _record(project, stored, consumer, point)
    return point


def points_together(
    project: Project, names: Sequence[str], as_of: When | None, consumer: str | None
) -> dict[str, Point]:
    from coexist_platform.ingest.workbench import open_workbench
    from coexist_platform.reading.together import common_points

    if not names or not all(isinstance(name, str) for name in names):
        remedy = 'Name each by itself: together("orders", "order_lines").'
        raise UsageError("A read of several tables", "It names no table.", remedy)
    specs = project.select(names)
    with open_workbench(project, Reporter()) as bench:
        found = common_points(bench, specs, as_of)
    points = {spec.name: point for spec, point in zip(specs, found, strict=True)}
    for name, point in points.items():
        _record(project, Stored.of(project, name), consumer, point)
    return points


def _record(project: Project, stored: Stored, name: str | None, point: Point | None) -> None:
    if (consumer := consumer_of(project, stored, name)) and point:
        consumer.record("rows", point)
