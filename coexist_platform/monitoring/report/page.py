"""Renders the report as rows of text, or as an HTML page with plots."""

from collections.abc import Sequence
from datetime import UTC, datetime
from statistics import median
from typing import NamedTuple

from coexist_platform.core.rollup import Written
from coexist_platform.core.units import count, format_seconds, format_size
from coexist_platform.io.pages import render
from coexist_platform.monitoring.report.numbers import SMALL_TABLE, Rewriting, TableReport
from coexist_platform.monitoring.report.plots import Mark, Plot
from coexist_platform.project.settings import BaselineSettings

HEADER = (
    "Table",
    "Age, median",
    "Age, 99th",
    "Rewritten a day",
    "Erasure to proof",
    "A delete is gone within",
    "Measured for",
)

_STACKED: tuple[Written, ...] = ("logs", "base_files", "journal", "bookkeeping")
_PLOTTED_AT_ONCE = 3


class _Headline(NamedTuple):
    title: str
    value: str | None
    meaning: str
    baseline: str | None


def summary_rows(
    reports: Sequence[TableReport], baseline: BaselineSettings | None
) -> list[tuple[str, ...]]:
    rows = list(map(_cells, reports))
    if baseline:
        age, rewritten, deletion = (figure or "-" for figure in _given(baseline))
        rows.append((baseline.name, age, "-", rewritten, deletion, "-", "as entered"))
    return rows


def report_page(
    project: str,
    reports: Sequence[TableReport],
    baseline: BaselineSettings | None,
    links: object = None,
) -> str:
    return render(
        "monitoring/report/report.html",
        project=project,
        now=datetime.now(UTC),
        headlines=_headlines(reports, baseline),
        baseline=baseline,
        small_table=SMALL_TABLE,
        is_open=len(reports) <= _PLOTTED_AT_ONCE,
        tables=[(report, _cells(report)[1:], _plots(report)) for report in reports],
        links=links,
    )


def _cells(report: TableReport) -> tuple[str, ...]:
    pending = f"{report.deletion.pending} pending" if report.deletion.pending else None
    erasure = ", ".join(filter(None, [_time(report.deletion.median_seconds), pending]))
    cells = (
        report.table,
        _time(report.age.median_seconds),
        _time(report.age.p99_seconds),
        _rewritten(report.rewriting),
        erasure,
        _time(report.deletion.gone_within_seconds),
        _time(report.measured_seconds or None),
    )
    return tuple(cell or "-" for cell in cells)


def _headlines(
    reports: Sequence[TableReport], baseline: BaselineSettings | None
) -> list[_Headline]:
    age, rewritten, deletion = _given(baseline) if baseline else (None, None, None)
    ages = [(r.age.median_seconds, r.table) for r in reports if r.age.median_seconds is not None]
    oldest, slowest = max(ages, default=(None, ""))
    daily = [r.rewriting.bytes_per_day for r in reports if r.rewriting.bytes_per_day is not None]
    size = sum(report.rewriting.table_bytes for report in reports)
    in_all = Rewriting(sum(daily) / size if size else None, sum(daily) if daily else None, size, {})
    proved = {e.erasure: e.seconds for report in reports for e in report.deletion.erasures}
    return [
        _Headline(
            "Age of the copy",
            _time(oldest),
            "From a change in the source until it can be read here."
            + (f" The median of the slowest table, {slowest}." if ages else ""),
            age,
        ),
        _Headline(
            "Rewritten a day",
            _rewritten(in_all),
            f"What is written to keep {format_size(size)} of tables up to date, scaled to a day.",
            rewritten,
        ),
        _Headline(
            "Erasure to proof",
            _time(median(proved.values()) if proved else None),
            "From a request until a search proves the person gone from the register."
            + (f" The median of {count(len(proved), 'erasure')}." if proved else ""),
            deletion,
        ),
    ]


def _given(baseline: BaselineSettings) -> tuple[str | None, str | None, str | None]:
    age, deletion = (t.total_seconds() if t else None for t in (baseline.age, baseline.deletion))
    return _time(age), _share(baseline.rewritten), _time(deletion)


def _plots(report: TableReport) -> list[Plot]:
    if not report.periods:
        return []
    ages, stacks = [], []
    for period in report.periods:
        start, base = period.start.timestamp(), 0
        end = start + period.seconds
        for series, age in (("median", period.age.median_seconds), ("p99", period.age.p99_seconds)):
            ages += [Mark(series, start, end, age, age)] if age else []
        for kind in (kind for kind in _STACKED if period.written.get(kind)):
            stacks.append(Mark(kind, start, end, base, base := base + period.written[kind]))
    proofs = [
        Mark("erasure", at, at, erasure.seconds, erasure.seconds)
        for erasure in report.deletion.erasures
        for at in [erasure.at.timestamp()]
    ]
    span = report.periods[0].start.timestamp(), max([end, *(mark.end for mark in proofs)])
    length = format_seconds(report.periods[0].seconds)
    return [
        Plot("Age of a change when it can be read", ages, span, format_seconds),
        Plot(f"Written in each {length}", stacks, span, format_size),
        Plot("Erasures, from request to proof", proofs, span, format_seconds),
    ]


def _rewritten(rewriting: Rewriting) -> str | None:
    daily = rewriting.bytes_per_day
    return None if daily is None else _share(rewriting.shown_share) or format_size(daily)


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else format_seconds(seconds)


def _share(share: float | None) -> str | None:
    return None if share is None else f"{share:,.0%}" if share >= 0.1 else f"{share:.1%}"
