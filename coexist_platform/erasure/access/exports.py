"""Exports what is held on a person, and puts that on the record."""

from collections import Counter
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from coexist_platform.context import Context
from coexist_platform.core.access import Export, HoldTerms, TableExport
from coexist_platform.core.signature import Signature
from coexist_platform.core.units import count, format_duration
from coexist_platform.erasure.access.files import save_export
from coexist_platform.erasure.access.rows import exported_rows
from coexist_platform.erasure.ids import PersonId
from coexist_platform.erasure.plan import Plan, plan_erasure
from coexist_platform.erasure.run import erasing
from coexist_platform.erasure.subjects import matcher_for
from coexist_platform.io.pages import render
from coexist_platform.privacy.holds import holders
from coexist_platform.project.ownership import Decision
from coexist_platform.project.table_spec import TableSpec


class ExportRecord(Decision):
    """It does not say who the person is."""

    subject: str
    rows: dict[str, int]


class Exported(NamedTuple):
    export: Export
    files: list[Path]

    def facts(self) -> dict[str, Any]:
        return self.export.model_dump(mode="json") | {"files": list(map(str, self.files))}


def export_person(ctx: Context, subject: str, person: PersonId, signature: Signature) -> Exported:
    """Under the erasure lock, so that no export appears after its person's proof."""
    with erasing(ctx):
        plan = plan_erasure(ctx, subject, [person])
        specs = sorted(plan.specs, key=lambda spec: not _is_home(spec, subject))
        tables = [_table(ctx, plan, spec) for spec in specs if spec.name in plan.tables[0]]
        rows = {table.table: len(table.rows) for table in tables}
        record = ctx.ledger.decisions.record(
            ExportRecord(signed=signature, subject=subject, rows=rows)
        )
        doubted = {doubt.place.table for doubt in plan.findings.doubts} - {""}
        export = Export(
            export=record.number,
            subject=subject,
            id=list(person.parts),
            made_at=signature.at,
            tables=tables,
            not_searched=sorted({*doubted, *plan.mention_searches[0].unread}),
        )
        texts = {".html": render("erasure/access/export.html", export=export)}
        texts[".json"] = export.model_dump_json(indent=2) + "\n"
        ctx.ledger.erasures.key.make()
        ids = (entry for entry in plan.entries if entry.scope.startswith("id:"))
        files = save_export(ctx.project, f"export-{record.number}", texts, plan.listed, ids)
    return Exported(export, files)


def _is_home(spec: TableSpec, subject: str) -> bool:
    return any(rule.is_home_in(spec.key) for rule in spec.rules_for(subject))


def _table(ctx: Context, plan: Plan, spec: TableSpec) -> TableExport:
    (store := ctx.store(spec)).require_erasures_applied()
    matcher = matcher_for(store, plan.listed) if spec.rules_for(plan.subject) else None
    holds = (table.legal_hold for table in holders(ctx.project, spec, plan.subject) if matcher)
    cells = {(c.key, c.column) for c in plan.findings.mentions[0] if c.table == spec.name}
    days, rest = divmod(spec.retention, timedelta(days=1))
    retention = format_duration(spec.retention) if rest else count(days, "day")
    return TableExport(
        table=spec.name,
        description=spec.description,
        sources=list(spec.sources),
        retention=spec.history.written() if spec.history else retention,
        legal_holds=[HoldTerms(basis=h.basis, term=h.term.written()) for h in holds if h],
        rows=exported_rows(store, matcher.without_mentions()) if matcher else [],
        mentions=dict(sorted(Counter(column for _, column in cells).items())),
        dead_letters=list(plan.findings.letters.values()).count(spec.name),
    )
