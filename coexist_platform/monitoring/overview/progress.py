"""Who owns each process that several systems share, and what stands before its handover."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from coexist_platform.context import Context
from coexist_platform.migration.gates import Gate
from coexist_platform.migration.handover import instant_gates
from coexist_platform.migration.processes import Process
from coexist_platform.monitoring.overview.attention import Concern

# A handover waits for these gates under traffic. Ahead of one, the checks say how they stand.
_BY_CHECKS = {
    "caught_up": (("flowing", "lag"), "The tables keep up with their sources."),
    "written_back": (("write_back",), "Nothing is overdue or has failed."),
    "no_conflicts": (("ownership",), "None is open."),
}


@dataclass(frozen=True)
class Readiness:
    to: str
    gates: Sequence[Gate]

    @property
    def closed(self) -> list[Gate]:
        return [gate for gate in self.gates if not gate.passed]


def readiness(ctx: Context, process: Process, concerns: Sequence[Concern]) -> list[Readiness]:
    """For each source that could take over a process that is still with its first owner."""
    specs = [ctx.project.tables[name] for name in process.tables]
    others = [
        source
        for source in specs[0].sources
        if source != process.owner and source not in ctx.retired
        if all(source in spec.sources for spec in specs)
    ]
    return [
        Readiness(
            to, [*_by_checks(process, concerns), *instant_gates(ctx, specs, process.process, to)]
        )
        for to in (others if process.owner == process.first_owner else ())
    ]


def _by_checks(process: Process, concerns: Sequence[Concern]) -> Iterator[Gate]:
    for name, (checks, when_well) in _BY_CHECKS.items():
        against = [
            f"{', '.join(tables)}: {concern.message}"
            for concern in concerns
            if "all" in concern.checks
            or (concern.outcome != "unchecked" and set(checks) & set(concern.checks))
            if (tables := [table for table in process.tables if table in concern.tables])
        ]
        yield Gate(name, not against, " ".join(against) or when_well)
