"""Finds the people that a request names, before anything is changed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from coexist_platform.context import Context
from coexist_platform.core.errors import TableDamaged, UsageError
from coexist_platform.core.names import KEY
from coexist_platform.core.receipt import MentionSearch, TableAccount
from coexist_platform.erasure.ids import PersonId
from coexist_platform.erasure.mentions.choices import Chosen, chosen_columns
from coexist_platform.erasure.mentions.search import search_mentions
from coexist_platform.erasure.mentions.values import Values
from coexist_platform.erasure.physical_delete import doomed_files
from coexist_platform.erasure.proof.findings import Cell, Findings
from coexist_platform.erasure.proof.search import new_findings, search_table
from coexist_platform.erasure.receipt_updates import held_rows, mention_counts
from coexist_platform.erasure.row_keys import gather_keys
from coexist_platform.erasure.subjects import (
    deadline_of,
    erasure_tables,
    matcher_for,
    subject_tables,
)
from coexist_platform.io.locations import within
from coexist_platform.ledger.suppressions import MENTION, SuppressedKey, SuppressionList
from coexist_platform.privacy.identifiers import phrases_for
from coexist_platform.privacy.mentions import cell_scope, choice_scope, mentioning_tables
from coexist_platform.privacy.rules import id_scope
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
    mention_searches: dict[int, MentionSearch] = field(default_factory=dict)

    @property
    def unmatched(self) -> list[int]:
        return [n for n in range(len(self.ids)) if not self.tables[n] and n not in self.known]

    def deadline(self, now: datetime) -> datetime:
        return now + deadline_of(self.specs)


def plan_erasure(
    ctx: Context, subject: str, ids: Sequence[PersonId], redact: Sequence[str] = ()
) -> Plan:
    """`redact` has the tables or columns in which mentions are to be redacted."""
    chosen = chosen_columns(ctx, redact)
    specs, ids = subject_tables(ctx.project, subject), _distinct(ids)
    if not ids:
        raise UsageError(f"Erasing a {subject}", "No id is given.", "Give at least one.")
    listed = SuppressionList(ctx.ledger.erasures.key, dict.fromkeys(range(len(ids)), subject))
    plan = Plan(subject, specs, ids, new_findings(ctx.project, subject), listed)
    plan.entries = {entry for n, one in enumerate(ids) for entry in one.listings(subject, n)}
    listed.add(plan.entries)
    plan.known = _erased_before(plan, ctx.ledger.suppressions.whole())
    values = Values()
    for n, one in enumerate(ids):
        values.add(n, (phrase for part in one.parts for phrase in phrases_for(part, None)))
    for spec in specs:
        _find_in(ctx, spec, plan, values)
    _find_mentions(ctx, plan, values, chosen)
    return plan


def plan_facts(ctx: Context, plan: Plan, *, with_keys: bool = True) -> dict[str, Any]:
    """The output of `--dry-run --json`. A key of a row with a mention may itself be personal."""
    everybody, tables = range(len(plan.ids)), []
    places = plan.findings.places(everybody)
    for spec in plan.specs:
        accounts = [plan.tables[n][spec.name] for n in everybody if spec.name in plan.tables[n]]
        if not accounts:
            continue
        store = ctx.store(spec)
        held = held_rows(ctx.project, plan.subject, plan.findings, everybody, spec)
        kinds = Counter(place.kind for place in places if place.table == spec.name)
        files = doomed_files(store, places, current_too=True)
        tables.append(
            {
                "table": spec.name,
                "rows_deleted": sum(account.rows_deleted for account in accounts),
                "rows_blanked": sum(account.rows_blanked for account in accounts),
                "blanked_columns": list({n: None for a in accounts for n in a.blanked_columns}),
                "held": held.model_dump(mode="json") if held else None,
                "found_in": dict(sorted(kinds.items())),
                "file_versions": [str(within(store.table.path, f.path)) for f in files],
            }
        )
    cells = sorted({cell for n in everybody for cell in plan.findings.mentions[n]}, key=str)
    searches = plan.mention_searches.values()
    return {
        "subject": plan.subject,
        "people": len(plan.ids) - len(plan.unmatched),
        "unmatched": [plan.ids[n].place for n in plan.unmatched],
        "erased_before": sorted(set(plan.known.values())),
        "deadline": plan.deadline(datetime.now(UTC)).isoformat(timespec="seconds"),
        "spellings": len(plan.findings.spellings),
        "tables": tables,
        "mentions": [
            {"table": cell.table, "key": cell.key if with_keys else None, "column": cell.column}
            | {"redacted": cell.is_to_be_redacted}
            for cell in cells
        ],
        "values_of_others": dict(sum((Counter(one.of_others) for one in searches), Counter())),
        "unread": sorted({table for one in searches for table in one.unread}),
        "doubts": list(dict.fromkeys(map(str, plan.findings.doubts))),
    }


def _distinct(ids: Sequence[PersonId]) -> list[PersonId]:
    first: dict[tuple[str, ...], PersonId] = {}
    for one in ids:
        first.setdefault(one.canonical, one)
    return list(first.values())


def _erased_before(plan: Plan, earlier: SuppressionList) -> dict[int, int]:
    """Only the id as text counts, since 042 may be another person than 42."""
    listings = (e for n, one in enumerate(plan.ids) for e in one.listings(plan.subject, n))
    scope = id_scope(plan.subject, [False] * len(plan.ids[0].parts))
    as_text = [entry for entry in listings if entry.scope == scope]
    found = earlier.find(scope, pa.array([entry.text for entry in as_text]))
    return {as_text[n].erasure: min(erasures) for n, erasures in found.items()}


def _find_in(ctx: Context, spec: TableSpec, plan: Plan, values: Values) -> None:
    findings, matcher = plan.findings, matcher_for(ctx.store(spec), plan.listed)
    keys, row_counts = gather_keys(ctx, spec, plan.listed, findings)
    plan.entries |= keys
    with_keys, is_anybody_here = {key.erasure for key in keys}, False
    for n in range(len(plan.ids)):
        is_here = any(place.table == spec.name for place in findings.traces[n])
        held = held_rows(ctx.project, plan.subject, findings, [n], spec)
        if is_here or held or n in with_keys:
            is_anybody_here = True
            plan.tables[n][spec.name] = TableAccount(
                rows_deleted=row_counts.deleted[n],
                rows_blanked=row_counts.blanked[n],
                blanked_columns=tuple(row_counts.columns[n]),
                held=held,
            )
    # A file that cannot be decoded is among the search's doubts already.
    with suppress(ValueError, pa.ArrowException, TableDamaged):
        if matcher and is_anybody_here:
            values.take_from(ctx.store(spec), matcher)


def _find_mentions(ctx: Context, plan: Plan, values: Values, chosen: set[Chosen]) -> None:
    listed, everybody = plan.listed, range(len(plan.ids))
    mentioned = search_mentions(ctx, values, listed)
    plan.mention_searches = mentioned.summaries(everybody)
    listed.add(entries := mentioned.entries)
    # The values of a person who was erased before are gone, and their mentions are on the list.
    positions = {erasure: n for n, erasure in plan.known.items()}
    earlier = [one for one in ctx.ledger.suppressions.dump(MENTION) if one[0] in positions]
    for erasure, scope, digest in earlier:
        listed.add_digest(scope, digest, positions[erasure])
    listed.unmentioned = set() if earlier else mentioned.unmentioned
    entries |= {
        SuppressedKey(choice_scope(table, column, scope), "", n)
        for table, column, scope in chosen
        for n in listed.scopes.get(cell_scope(table, column, "text"), ())
    }
    listed.add(entries)
    plan.entries |= entries
    plan.specs, mentioning = (
        erasure_tables(ctx.project, plan.subject, listed),
        mentioning_tables(listed),
    )
    for spec in (spec for spec in plan.specs if spec.name in mentioning):
        search_table(ctx, spec, listed, plan.findings)
        matcher = matcher_for(ctx.store(spec), listed)
        for rows in mentioned.waiting[spec.name]:
            for c in (c for c in matcher.on(rows) if c.is_mention) if matcher else ():
                cell = Cell(spec.name, rows[KEY][c.row].as_py(), c.blank[0], c.is_exposed)
                plan.findings.mentions[c.erasure].add(cell)
        for n in everybody:
            if counts := mention_counts(plan.findings.mentions[n], spec.name):
                account = plan.tables[n].get(spec.name, TableAccount())
                plan.tables[n][spec.name] = account.but(mentions=counts)
