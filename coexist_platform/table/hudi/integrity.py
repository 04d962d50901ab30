"""Finds damage by comparing a table's files with those that its commits name."""

from collections.abc import Iterator, Mapping, Sequence

from coexist_platform.core.errors import TableDamaged
from coexist_platform.io.locations import Location, is_there, matching
from coexist_platform.table.hudi.commits import previous_commit
from coexist_platform.table.hudi.file_groups import (
    data_entries,
    data_files,
    instant_of,
    is_cdc,
    parse_name,
)
from coexist_platform.table.hudi.inventory import Inventory, base_instants, summary_path
from coexist_platform.table.hudi.markers import Marker
from coexist_platform.table.hudi.timeline import (
    Instant,
    all_instants,
    properties_path,
)


def damage(
    table: Location, active: Sequence[Instant], named: Inventory, markers: Sequence[Marker]
) -> Iterator[TableDamaged]:
    """A concurrent writer can cause false findings, so callers must check a second time."""
    stored = data_entries(table)
    if not is_there(properties_path(table)) and not markers:
        yield TableDamaged(str(properties_path(table)), "It is missing.")
    for name, file in sorted(named.items()):
        if name not in stored:
            yield TableDamaged(str(table / name), f"It is missing. Commit {file.instant} wrote it.")
        elif (size := stored[name].stat().st_size) != file.size:
            cause = f"It has {size:,} bytes, and commit {file.instant} wrote {file.size:,}."
            yield TableDamaged(str(table / name), cause)
    others = {name: instant_of(name) or "" for name in stored.keys() - named.keys()}
    for orphan in sorted(_without_commit(table, active, named, others)):
        if not any(marker.covers(others[orphan]) for marker in markers):
            cause = f"The timeline lacks commit {others[orphan]}, which wrote this file."
            remedy = (
                "If the timeline has been restored or damaged, restore the table's folders in "
                "register/ and journal/ from one backup. Otherwise move the file away."
            )
            yield TableDamaged(str(table / orphan), cause, remedy)


def is_first_write(table: Location) -> bool:
    """Whether the table has exactly one write, and no trace of an earlier one."""
    times = {instant.time for instant in all_instants(table, metadata=False) if instant.is_write}
    return (
        len(times) == 1
        and not is_there(summary_path(table))
        and all(file.instant in times for file in data_files(table))
    )


def _without_commit(
    table: Location, active: Sequence[Instant], named: Inventory, files: Mapping[str, str]
) -> Iterator[str]:
    """Orphan files. Hudi ignores one until it predates the active timeline, then reads it."""
    known = {instant.time for instant in active} - (lost := _lost_completions(active))
    known |= {file.instant for file in named.values()}
    first, bases = min((i.time for i in active if i.is_write), default=""), base_instants(named)
    # Hudi writes its own marker before each file of a running or failed write.
    known |= {path.name for path in matching(table / ".hoodie" / ".temp", "*")}
    doubtful = {
        name: time
        for name, time in files.items()
        if time not in known
        and (time >= first or not (time < bases.get(parse_name(name)[0], "") or is_cdc(name)))
    }
    if doubtful:
        # Their commits may be archived, or may have begun since the timeline was read.
        since = all_instants(table, min(doubtful.values()), metadata=False)
        others = {instant.time for instant in since} - lost
        yield from (name for name, time in doubtful.items() if time not in others)


def _lost_completions(active: Sequence[Instant]) -> set[str]:
    """Writes that look unfinished, though a later commit names them as its predecessor."""
    if not (unfinished := {i.time for i in active if i.is_write and not i.completed}):
        return set()
    later = (i for i in active if i.is_write and i.completed and i.time > min(unfinished))
    return unfinished & {previous_commit(instant) for instant in later}
