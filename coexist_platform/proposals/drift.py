"""Finds table settings that no longer suit the measured load. Small drifts are ignored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from coexist_platform.core.units import written_daily_size, written_duration
from coexist_platform.project.approval import SettingChange
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.proposals.compaction_cost import Load, daily_compaction
from coexist_platform.proposals.evidence import DraftedDecision, Evidence
from coexist_platform.proposals.sizing import budgeted, cost_told, paced, size_told, sized

_FACTOR = 4
_BUSY_FOR_COPY_ON_WRITE = 24


@dataclass(frozen=True)
class Drift(SettingChange):
    why: str


def drift(spec: TableSpec, load: Load, price: float | None) -> Iterator[Drift]:
    fresh, traffic = sized(spec, load), load.traffic
    measured = f"Traffic: {traffic or 'not measured'}."
    is_fixed = spec.index.type == fresh.index.type == "bucket" and not spec.partition_by
    fewer, more = sorted((spec.index.buckets, fresh.index.buckets))
    if is_fixed and load.rows is not None and more >= _FACTOR * fewer:
        why = f"{size_told(load)} The change takes a rebuild."
        yield Drift("index.buckets", spec.index.buckets, fresh.index.buckets, why)
    if traffic is None:
        return
    if spec.type == "copy_on_write":
        if traffic.changes > 1 and traffic.changes_per_day > _BUSY_FOR_COPY_ON_WRITE:
            why = f"{measured} Each commit rewrites whole files. The change takes a rebuild."
            yield Drift("type", spec.type, "merge_on_read", why)
        return
    slower = paced(spec, load)
    if is_slower := slower.commit_interval and slower.pace(0) > spec.pace(0):
        old, new = (
            None if t.commit_interval is None else written_duration(t.commit_interval)
            for t in (spec, slower)
        )
        why = f"{measured} {cost_told(spec, load, price)}"
        yield Drift("commit_interval", old, new, why)
    chosen = slower if is_slower else spec
    given, needed = spec.compaction.budget, budgeted(chosen, load).compaction.budget
    is_tight = 2 * max(daily_compaction(chosen, load) or 0, load.size) > given
    if is_tight or (traffic.spans_a_day and given > _FACTOR * needed):
        why = f"{measured} {cost_told(chosen, load, price)}"
        yield Drift("compaction.budget", written_daily_size(given), written_daily_size(needed), why)


def oversights(
    spec: TableSpec, evidence: Evidence, decisions: Sequence[DraftedDecision]
) -> Iterator[Drift]:
    """What a new draft would have to keep the table safe, and the file lacks."""
    for decision in decisions:
        why = " ".join(decision.evidence)
        if decision.setting == "key" and spec.append_only:
            yield Drift("key", None, decision.value, why)
        if decision.setting == "personal_data" and decision.value and not spec.personal_data:
            yield Drift("personal_data", None, decision.value, why)
        if decision.setting == "types" and not spec.types:
            yield Drift("types", None, decision.value, why)
    excluded = list(spec.source.exclude)
    if secrets := [name for name in evidence.secrets if name not in excluded]:
        setting = f"sources.{spec.source_name}.exclude"
        yield Drift(setting, excluded or None, [*excluded, *secrets], "They look like secrets.")
