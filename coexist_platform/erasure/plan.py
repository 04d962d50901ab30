"""Finds the people that a request names, before anything is changed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from coexist_platform.context import Context
from coexist_platform.core.errors import UsageError
from coexist_platform.core.receipt import TableAccount
from coexist_platform.erasure.ids import PersonId
from coexist_platform.erasure.physical_delete import doomed_files
from coexist_platform.erasure.proof.findings import Findings
from coexist_platform.erasure.proof.search import new_findings
from coexist_platform.erasure.receipt_updates import held_rows
from coexist_platform.erasure.row_keys import gather_keys
from coexist_platform.erasure.subjects import matcher_for, subject_tables
from coexist_platform.io.locations import within
from coexist_platform.ledger.suppressions import SuppressedKey, SuppressionList
from coexist_platform.project.table_spec import TableSpec


@dataclass
class Plan:
    """What an erasure request would do. People are numbered by position in the request."""

    subject: str
    specs: Sequence[TableSpec]
    ids: Sequence[PersonId]
    findings: Findings
    listed: SuppressionList
    known: dict[int, int] = field(default_factory=dict)
    """Maps the positions of people erased before to their erasure numbers."""
    entries: set[SuppressedKey] = field(default_factory=set)
    tables: dict[int, dict[str, TableAccount]] = field(default_factory=lambda: defaultdict(dict))

    @property
    def unmatched(self) -> list[int]:
        return [n for n in range(len(self.ids)) if not self.tables[n] and n not in self.known]

    def deadline(self, now: datetime) -> datetime:
        return now + min(spec.deadline for spec in self.specs)


def plan_erasure(ctx: Context, subject: str, ids: Sequence[PersonId]) -> Plan:
    specs, ids = subject_tables(ctx.project, subject), _distinct(ids)
    if not ids:
        raise UsageError(f"Erasing a {subject}", "No id is given.", "Give at least one.")
    listed = SuppressionList(ctx.ledger.erasures.key, dict.fromkeys(range(len(ids)), subject))
    plan = Plan(subject, specs, ids, new_findings(ctx.project, subject), listed)
    plan.entries = {entry for n, one in enumerate(ids) for entry in one.listings(subject, n)}
    listed.add(plan.entries)
    plan.known = _erased_before(plan, ctx.ledger.suppressions.whole())
    for spec in specs:
        _find_in(ctx, spec, plan)
    return plan


def plan_facts(ctx: Context, plan: Plan) -> dict[str, Any]:
    """The output of `--dry-run --json`."""
    everybody, tables = range(len(plan.ids)), []
    places = plan.findings.places(everybody)
    for spec in plan.specs:
        accounts = [plan.tables[n][spec.name] for n in everybody if spec.name in plan.tables[n]]
        if not accounts:
            continue
        store, held = ctx.store(spec), held_rows(plan.findings, everybody, spec)
        kinds = Counter(place.kind for place in places if place.table == spec.name)
        files = doomed_files(store, places, current_too=True)
        tables.append(
            {
                "table": spec.name,
                "rows_deleted": sum(account.rows_deleted for account in accounts),
                "rows_blanked": sum(account.rows_blanked for account in accounts),
                "blanked_columns": list(accounts[0].blanked_columns),
                "held": held.model_dump(mode="json") if held else None,
                "found_in": dict(sorted(kinds.items())),
                "file_versions": [str(within(store.table.path, f.path)) for f in files],
            }
        )
    return {
        "subject": plan.subject,
        "people": len(plan.ids) - len(plan.unmatched),
        "unmatched": [plan.ids[n].place for n in plan.unmatched],
        "erased_before": sorted(set(plan.known.values())),
        "deadline": plan.deadline(datetime.now(UTC)).isoformat(timespec="seconds"),
        "tables": tables,
        "doubts": list(map(str, plan.findings.doubts)),
    }


def _distinct(ids: Sequence[PersonId]) -> list[PersonId]:
    first: dict[tuple[str, ...], PersonId] = {}
    for one in ids:
        first.setdefault(one.parts, one)
    return list(first.values())


def _erased_before(plan: Plan, earlier: SuppressionList) -> dict[int, int]:
    """Only the id as it was written counts, since 042 may be another person than 42."""
    as_written = (next(one.listings(plan.subject, n)) for n, one in enumerate(plan.ids))
    return {
        entry.erasure: min(erasures)
        for entry in as_written
        for erasures in earlier.find(entry.scope, pa.array([entry.text])).values()
    }


def _find_in(ctx: Context, spec: TableSpec, plan: Plan) -> None:
    findings, matcher = plan.findings, matcher_for(ctx.store(spec), plan.listed)
    keys, row_counts = gather_keys(ctx, spec, plan.listed, findings)
    plan.entries |= keys
    with_keys = {key.erasure for key in keys}
    for n in range(len(plan.ids)):
        is_here = any(place.table == spec.name for place in findings.traces[n])
        held = held_rows(findings, [n], spec)
        if is_here or held or n in with_keys:
            plan.tables[n][spec.name] = TableAccount(
                rows_deleted=row_counts.deleted[n],
                rows_blanked=row_counts.blanked[n],
                blanked_columns=matcher.blanked_for(n) if matcher else (),
                held=held,
            )
