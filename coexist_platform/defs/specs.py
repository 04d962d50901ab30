"""What the UI says of each table and topic, from the project's files."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import dagster as dg

from coexist_platform.core.cron import explained
from coexist_platform.core.errors import CoexistError
from coexist_platform.defs.markdown import as_markdown
from coexist_platform.defs.metadata import column_metadata, topic_key
from coexist_platform.defs.placement import Placement
from coexist_platform.defs.register import RegisterResource
from coexist_platform.defs.schedules import Timetable, timetables
from coexist_platform.project.approval import shown
from coexist_platform.project.project import Project
from coexist_platform.proposals.consequences import consequences
from coexist_platform.table.hudi.table import HudiTable


def topic_specs(
    register: RegisterResource, project: Project, placement: Placement
) -> list[dg.AssetSpec]:
    tables = [*project.tables.values(), *project.unapproved.values()]
    topics = {topic_key(register, spec): spec for table in tables for spec in table.topic_streams}
    return [
        dg.AssetSpec(
            key,
            group_name=f"{placement.group_name}_topics",
            owners=placement.owners,
            kinds={"kafka"},
            description=as_markdown(f"Debezium's changes from {spec.source_name}."),
        )
        for key, spec in topics.items()
    ]


def table_specs(
    register: RegisterResource, project: Project, placement: Placement
) -> Iterator[dg.AssetSpec]:
    effects, chores = _consequences(register, project), timetables(project)
    for name, group in placement.groups_of(project).items():
        spec = project.tables.get(name) or project.unapproved.get(name)
        topics = [topic_key(register, one) for one in spec.topic_streams] if spec else []
        window = spec and spec.freshness
        yield dg.AssetSpec(
            register.key(name),
            deps=[*topics, *map(register.key, spec.inputs if spec else ())],
            description=_description(project, name, effects.get(name, [])),
            group_name=group,
            owners=placement.owners,
            kinds={"hudi", "spark"},
            metadata=_drivers(project, name, chores) | _facts(register, project, name),
            freshness_policy=dg.FreshnessPolicy.time_window(window) if window else None,
            skippable=True,
        )


def _consequences(register: RegisterResource, project: Project) -> dict[str, list[str]]:
    effects: dict[str, list[str]] = {}
    if project.proposals:
        # The definitions must load while the ledger or a table is away. The checks tell of that.
        with suppress(CoexistError, OSError), register.opened() as ctx:
            for name, proposal in project.proposals.items():
                with suppress(CoexistError, OSError):
                    effects[name] = consequences(ctx, proposal, compares_rows=False)
    return effects


def _description(project: Project, name: str, effects: list[str]) -> str | None:
    """What waits for a person comes first. The table's own description is its author's Markdown."""
    spec, parts = project.tables.get(name) or project.unapproved.get(name), []
    if error := project.file_errors.get(name):
        parts.append(f"**Its file has an error.** {as_markdown(str(error))}")
    elif proposal := project.proposals.get(name):
        changes = as_markdown("; ".join(map(str, proposal.changes)))
        parts.append(
            "**It does not run until it is approved.**"
            if proposal.is_new
            else f"**A change waits for approval:** {changes}"
        )
        parts.append(f"To sign it, run `{proposal.command}`. Then:")
        parts.append("\n".join(f"- {as_markdown(effect)}" for effect in effects))
    return "\n\n".join(filter(None, [*parts, spec.description if spec else ""])) or None


def _drivers(project: Project, name: str, chores: list[Timetable]) -> dict[str, Any]:
    group = project.settings.ingest.group_of(name)
    drivers = {"ingest": f"The sensor kafka_offsets launches drain_kafka for the group {group}"}
    for one in (one for one in chores if name in one.tables):
        drivers[one.chore.name] = f"{explained(one.cron)} (UTC), by the schedule {one.name}"
    return drivers


def _facts(register: RegisterResource, project: Project, name: str) -> dict[str, Any]:
    table = HudiTable.of(project, name)
    facts: dict[str, Any] = {"dagster/uri": str(table.path)}
    if spec := project.tables.get(name):
        facts["retention"] = spec.promise
    if proposal := project.proposals.get(name):
        facts |= {"proposal": proposal.summary, "proposed": "; ".join(map(str, proposal.changes))}
    if approval := project.approvals.get(name):
        facts["approval"] = approval.summary
        facts |= {f"approved {n}": shown(value) for n, value in approval.decisions.items()}
    with suppress(CoexistError, OSError):
        if commit := table.last_commit():
            facts |= column_metadata(register, project, name, commit.checkpoint)
    return facts
