"""Three assets that show the register as a whole: its health, the migration and the erasures."""

import re
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import dagster as dg

from coexist_platform.context import Context
from coexist_platform.core.receipt import Receipt
from coexist_platform.core.remarks import some_of
from coexist_platform.defs.links import OVERVIEW, REPORT, Links, linked
from coexist_platform.defs.markdown import as_markdown
from coexist_platform.defs.placement import Placement
from coexist_platform.defs.register import RegisterResource
from coexist_platform.defs.remedies import for_the_ui
from coexist_platform.defs.sensors import running_sensor
from coexist_platform.defs.shown_checks import (
    CHECKS_STEP,
    ShownChecks,
    as_shown,
    is_news,
    latest_materializations,
)
from coexist_platform.erasure.receipt_page import receipt_page
from coexist_platform.io.pages import markdown_of
from coexist_platform.migration.processes import processes, progress_summary, shared_processes
from coexist_platform.monitoring.checks.catalog import CheckResult
from coexist_platform.monitoring.overview.attention import Concern, concerns, summary_of
from coexist_platform.monitoring.overview.erasures import erasure_lines, erasures_summary
from coexist_platform.monitoring.overview.page import overview_page
from coexist_platform.project.project import Project

HEALTH, MIGRATION, ERASURES = (("register", name) for name in ("health", "migration", "erasures"))

_ABOUT = {
    HEALTH: "What is wrong, paused, pending or not checked, in all tables.",
    MIGRATION: "Who owns each process, with the gates, conflicts, write-back and erasures.",
    ERASURES: "Each erasure with its state and deadline, and the latest receipts.",
}
# A sensor renews each even if nothing changes, so its policy fails once that sensor has stopped.
_RENEWED_AFTER, _STALE_AFTER = 600, timedelta(minutes=30)
_PATIENCE = 60
_ALL_PASSED, _ALL_PASSED_IS = "all_passed", "Every check of every table has passed."
_AS_OF = re.compile(r"As of .{16,20} UTC")
_MOST_ROWS, _MOST_RECEIPTS = 50, 5


def overview_specs(
    register: RegisterResource, project: Project, placement: Placement
) -> list[dg.AssetSpec]:
    shared = [register.key(s.name) for s in project.tables.values() if s.has_several_sources]
    pages = " ".join(
        f"[{label}]({path})."
        for label, path in linked(
            {"Open the overview": OVERVIEW, "Open the three numbers": REPORT}
        ).items()
    )
    return [
        dg.AssetSpec(
            register.key(*name),
            deps=shared if name == MIGRATION else [],
            group_name=f"{placement.group_name}_overview",
            owners=placement.owners,
            description=f"{about} {pages}".strip(),
            freshness_policy=dg.FreshnessPolicy.time_window(_STALE_AFTER),
        )
        for name, about in _ABOUT.items()
    ]


@running_sensor(15)
def migration_progress(
    context: dg.SensorEvaluationContext, coexist_register: RegisterResource
) -> dg.SensorResult:
    """Keeps the assets `register/migration` and `register/erasures` up to date."""
    with coexist_register.opened() as ctx:
        shown = {MIGRATION: _migration(ctx.cached()), ERASURES: _erasures(ctx)}
    events = [
        e
        for name, its in shown.items()
        for e in _news(context.instance, coexist_register.key(*name), its)
    ]
    return dg.SensorResult(
        asset_events=events, skip_reason=None if events else "Nothing has changed."
    )


def health_check(register: RegisterResource) -> dg.AssetChecksDefinition:
    """Without it the asset would look well whatever it lists."""
    spec = dg.AssetCheckSpec(_ALL_PASSED, asset=register.key(*HEALTH), description=_ALL_PASSED_IS)

    @dg.multi_asset_check(name=f"{CHECKS_STEP}_overall", specs=[spec])
    def overall(coexist_register: RegisterResource) -> Iterator[dg.AssetCheckResult]:
        with coexist_register.opened() as ctx:
            result = _overall(ctx, concerns(ctx))
        yield dg.AssetCheckResult(**as_shown(result))

    return overall


def report_health(instance: dg.DagsterInstance, register: RegisterResource, ctx: Context) -> None:
    shown, overall = ShownChecks(instance, register), _overall(ctx, found := concerns(ctx))
    metadata = {"summary": overall.message}
    for one in found[:_MOST_ROWS]:
        name = f"{one.outcome}: {some_of(one.checks, 2)} in {some_of(one.tables, 2)}"
        metadata[name] = for_the_ui(one.message).replace("`", "")
    for event in _news(instance, register.key(*HEALTH), metadata):
        instance.report_runless_asset_event(event)
    shown.report([overall])


def _overall(ctx: Context, found: list[Concern]) -> CheckResult:
    gravest = found[0].outcome if found else None
    message, caveat = (
        summary_of(found, len(ctx.project.names)),
        None if gravest == "failed" else gravest,
    )
    return CheckResult("/".join(HEALTH), _ALL_PASSED, gravest != "failed", message, {}, caveat)


def _migration(ctx: Context) -> dict[str, Any]:
    rows = [
        {"process": p.process, "owner": p.owner, "tables": ", ".join(p.tables)}
        | {"waiting at the barrier": ", ".join(p.waiting_tables)}
        for p in shared_processes(ctx)
    ]
    moved = [process.owner != process.first_owner for process in processes(ctx)]
    return {
        "summary": progress_summary(ctx),
        "overview": dg.MetadataValue.md(markdown_of(overview_page(ctx, for_the_ui))),
        **({"owners": dg.MetadataValue.table(list(map(dg.TableRecord, rows)))} if rows else {}),
        "share_handed_over": sum(moved) / (len(moved) or 1),
    }


def _erasures(ctx: Context) -> dict[str, Any]:
    lines = erasure_lines(ctx.ledger)
    metadata: dict[str, Any] = {"summary": erasures_summary(lines)}
    for position, line in enumerate(lines[:_MOST_ROWS]):
        receipt = line.receipt
        metadata[f"erasure {receipt.erasure}"] = (
            f"{line.state}. Deadline: {line.deadline}. "
            f"One {receipt.subject}, requested {receipt.requested.attribution}."
        )
        metadata |= receipt_metadata(receipt) if position < _MOST_RECEIPTS else {}
    return metadata


def receipt_metadata(receipt: Receipt) -> dict[str, Any]:
    name = f"receipt {receipt.erasure}"
    pages = linked({f"{name}, to print": Links.receipt(receipt.erasure)})
    text = markdown_of(receipt_page(receipt, for_the_ui))
    return {name: dg.MetadataValue.md(text)} | {
        n: dg.MetadataValue.url(p) for n, p in pages.items()
    }


def _news(
    instance: dg.DagsterInstance, key: dg.AssetKey, metadata: dict[str, Any]
) -> list[dg.AssetMaterialization]:
    new = dg.AssetMaterialization(key, as_markdown(metadata["summary"]), metadata)
    record = latest_materializations(instance, [key]).get(key)
    if (
        not (record and (shown := record.asset_materialization))
        or shown.description != new.description
    ):
        return [new]
    # As Dagster stores them, since that puts a table's cells in another order.
    both: list[Any] = [dict(one.metadata) for one in (shown, new)]
    texts = (_AS_OF.sub("", dg.serialize_value(one)) for one in both)
    is_due = abs(time.time() - record.timestamp) > _RENEWED_AFTER
    return [new] if is_due or is_news(*texts, shown_at=record.timestamp, patience=_PATIENCE) else []
