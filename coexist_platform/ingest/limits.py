"""Stops a table that exceeds `max_deletes_per_hour` or `max_bad_records`."""

from collections.abc import Iterable

from coexist_platform.core.checkpoint import Stream, Window
from coexist_platform.core.errors import StopReason, TableStopped, accept_command
from coexist_platform.ingest.batch import Change, EndBatch, Override
from coexist_platform.project.table_spec import TableSpec

_HOUR_MS = 3_600_000
_RECORDS_IN_WINDOW = 1000
_TOO_FEW_TO_JUDGE = 20


def count_deletes(
    spec: TableSpec, window: Window, deletes: Iterable[Change], override: Override
) -> Window:
    if spec.max_deletes_per_hour is None:
        return Window()
    start, count, accepted = window.start, window.count, window.accepted
    first = None
    for change in deletes:
        time_ms = change.time_ms or change.record.timestamp_ms
        if time_ms >= start + _HOUR_MS:
            start, count, accepted, first = time_ms, 0, False, None
        count, first = count + 1, first or change
        if count > spec.max_deletes_per_hour and not accepted:
            # Stopping at the first of them keeps as many rows as can still be kept.
            stop_at = change if override.used else first
            accepted = override.passes(StopReason.MASS_DELETE)
            if not accepted:
                raise EndBatch(stop_at.index, _mass_delete(spec, stop_at))
    return Window(start=start, count=count, accepted=accepted)


def count_bad_records(
    spec: TableSpec, stream: Stream, faulty: Iterable[Change], override: Override
) -> Window:
    window = stream.bad_records
    start, count, accepted = window.start, window.count, window.accepted
    for change in faulty:
        number = stream.records_read + change.index
        if number >= start + _RECORDS_IN_WINDOW:
            start, count, accepted = number - number % _RECORDS_IN_WINDOW, 0, False
        count += 1
        allowed = max(_TOO_FEW_TO_JUDGE, spec.max_bad_records * (number - start + 1))
        if (count > allowed or not spec.max_bad_records) and not accepted:
            accepted = override.passes(StopReason.BAD_RECORDS)
            if not accepted:
                raise EndBatch(change.index, _too_many(spec, change, count, number - start + 1))
    return Window(start=start, count=count, accepted=accepted)


def _mass_delete(spec: TableSpec, change: Change) -> TableStopped:
    return TableStopped(
        StopReason.MASS_DELETE,
        change.record.address,
        f"The source deleted more than {spec.max_deletes_per_hour:,} rows within an hour.",
        f"If the register should lose them too, run {accept_command(spec.name)}.",
    )


def _too_many(spec: TableSpec, change: Change, count: int, among: int) -> TableStopped:
    return TableStopped(
        StopReason.BAD_RECORDS,
        change.record.address,
        f"{count} of the last {among} records cannot be read, which is more than "
        f"`max_bad_records` ({spec.max_bad_records:.0%}). {change.fault}",
        f"Mend the cause and run `coexist resume {spec.name}`; add --accept to dead-letter them.",
    )
