"""Each process, its owner, and how far the migration has come."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError, UsageError, suggest
from coexist_platform.ingest.multisource.owners import Owners, with_handovers
from coexist_platform.project.ownership import Handover
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.stored import StoredTable


@dataclass(frozen=True)
class Process:
    process: str
    owner: str
    tables: list[str]
    first_owner: str
    handed_over_at: datetime | None
    handed_over_by: str | None
    waiting_tables: list[str]
    """The tables whose sources have not yet reached the last handover's barrier."""


def process_tables(project: Project, process: str) -> list[TableSpec]:
    project.require_running(lambda spec: process in spec.processes, f"the process {process}")
    if not (specs := [spec for spec in project.tables.values() if process in spec.processes]):
        known = {name for spec in project.tables.values() for name in spec.processes}
        raise UsageError("assets/", f"There is no process `{process}`.", suggest(process, known))
    return specs


def owners_of(store: StoredTable) -> Owners:
    """The owners that will apply to the table's next change."""
    return Owners(store.spec, with_handovers(store.spec, store.checkpoint(), store.ledger)[0])


def processes(ctx: Context) -> list[Process]:
    last = {handover.process: handover for handover in ctx.ledger.decisions.all(Handover)}
    specs, found = list(ctx.project.tables.values()), []
    owners = {}
    for spec in (spec for spec in specs if spec.has_several_sources):
        with suppress(CoexistError, OSError):  # No handover takes effect in a damaged table.
            owners[spec.name] = owners_of(ctx.store(spec))
    by_process = defaultdict(list)
    for spec in specs:
        for name in spec.processes:
            by_process[name].append(spec)
    for name, tables in by_process.items():
        handover = last.get(name)
        now = {
            s.name: owners[s.name].of_process(name) if s.name in owners else s.first_source
            for s in tables
        }
        owner = handover.to if handover else now[tables[0].name]
        found.append(
            Process(
                *(name, owner, list(now), tables[0].first_source),
                handover.at if handover else None,
                handover.signed.by if handover else None,
                [table for table in now if handover and now[table] != owner],
            )
        )
    return found


def shared_processes(ctx: Context) -> list[Process]:
    """Those that could change owner."""
    tables = ctx.project.tables
    return [p for p in processes(ctx) if any(tables[t].has_several_sources for t in p.tables)]


def progress_summary(ctx: Context) -> str:
    """For example, "Of 5 processes, erp owns 2, crm owns 3"."""
    owners, retired = [p.owner for p in processes(ctx)], ctx.retired
    sources = dict.fromkeys(name for spec in ctx.project.tables.values() for name in spec.sources)
    shares = (f"{s}{' (retired)' * (s in retired)} owns {owners.count(s)}" for s in sources)
    return f"Of {len(owners):,} process{'' if len(owners) == 1 else 'es'}, {', '.join(shares)}."
