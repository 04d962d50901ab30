"""Renders the report as rows of text, or as an HTML page with plots."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from coexist_platform.core.rollup import Written
from coexist_platform.core.units import format_duration, format_seconds, format_size
from coexist_platform.monitoring.report.numbers import TableReport
from coexist_platform.monitoring.report.plots import Mark, Plot
from coexist_platform.project.settings import BaselineSettings

HEADER = (
    "Table",
    "Age, median",
    "Age, 99th",
    "Rewritten a day",
    "In bytes",
    "Erasure to proof",
    "A delete is gone within",
    "Measured for",
)

_STACKED: tuple[Written, ...] = ("logs", "base_files", "journal", "bookkeeping")


def summary_rows(
    reports: Sequence[TableReport], baseline: BaselineSettings | None
) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [
        (
            report.table,
            _time(report.age.median_seconds),
            _time(report.age.p99_seconds),
            _share(report.rewriting.share_per_day),
            "-" if (daily := report.rewriting.bytes_per_day) is None else format_size(daily),
            _time(report.deletion.median_seconds)
            + (f" ({report.deletion.pending} pending)" if report.deletion.pending else ""),
            format_duration(timedelta(seconds=report.deletion.gone_within_seconds)),
            _time(report.measured_seconds or None),
        )
        for report in reports
    ]
    if baseline:
        age, deletion = (
            t.total_seconds() if t else None for t in (baseline.age, baseline.deletion)
        )
        given = _time(age), "-", _share(baseline.rewritten), "-", _time(deletion)
        rows.append((baseline.name, *given, "-", "as entered"))
    return rows


def report_page(
    project: str, reports: Sequence[TableReport], baseline: BaselineSettings | None
) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["size"] = format_size
    template = environment.from_string((files(__package__) / "report.html").read_text("utf-8"))
    return template.render(
        project=project,
        now=datetime.now(UTC),
        header=HEADER,
        rows=summary_rows(reports, baseline),
        has_baseline=bool(baseline),
        tables=[(report, _plots(report)) for report in reports],
    )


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
    length = format_duration(timedelta(seconds=report.periods[0].seconds))
    return [
        Plot("Age of a change when it can be read", ages, span, format_seconds),
        Plot(f"Written in each {length}", stacks, span, format_size),
        Plot("Erasures, from request to proof", proofs, span, format_seconds),
    ]


def _time(seconds: float | None) -> str:
    return "-" if seconds is None else format_seconds(seconds)


def _share(share: float | None) -> str:
    return "-" if share is None else f"{share:,.0%}" if share >= 0.1 else f"{share:.1%}"
