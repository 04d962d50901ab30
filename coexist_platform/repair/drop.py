"""Removes a table for good, with everything that is stored for it."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError, TableDamaged, UsageError
from coexist_platform.core.signature import Signer
from coexist_platform.core.units import count
from coexist_platform.ingest.multisource.owners import with_handovers
from coexist_platform.io.locations import is_there, remove_tree, walk
from coexist_platform.privacy.holds import Hold
from coexist_platform.project.approval import Approval, Drop
from coexist_platform.project.approvals_file import (
    AwaitsSecondSigner,
    append_approvals,
    read_approvals,
)
from coexist_platform.project.loader import yaml_files
from coexist_platform.project.project import Project
from coexist_platform.project.table_files import forget_settings
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.hudi.table import HudiTable
from coexist_platform.table.stored import StoredTable
from coexist_platform.table.views.registration import register


@dataclass(frozen=True)
class DropPlan:
    table: str
    rows: int | None
    """None if the table is damaged."""
    stored_bytes: int
    views: Sequence[str]
    consumers: Sequence[str]
    dead_letters: int


def plan_drop(ctx: Context, name: str) -> DropPlan:
    """Raises while anything depends on the table."""
    store = ctx.store(_spec(ctx.project, name))
    rows, refusals = None, list(_dependents(ctx.project, name))
    with suppress(TableDamaged):
        rows = store.checkpoint().rows
    if name in ctx.project.approvals:  # Or an earlier try has passed these.
        refusals += [*_held(store), *_handed_over(store)]
    for cause, remedy in refusals:
        raise CoexistError(f"Table {name}", cause, remedy)
    folders = filter(is_there, store.folders)
    return DropPlan(
        name,
        rows,
        sum(file.stat().st_size for folder in folders for file in walk(folder)),
        store.spec.engines,
        [cursor.consumer for cursor in ctx.ledger.consumers.cursors(table=name)],
        ctx.ledger.dead_letters.open_counts().get(name, 0),
    )


def drop(ctx: Context, name: str, signer: Signer) -> None:
    """The record stops the table, and its file goes last. After a kill, run it again."""
    project = ctx.project
    store = ctx.store(_spec(project, name))
    store.require_ownership()
    locks = store.locks
    with locks.leasing("writing"), locks.leasing("servicing"), locks.leasing("tidying"):
        plan_drop(ctx, name)
        if not append_approvals(project.root, [Drop(**signer.facts, table=name)], signer):
            raise AwaitsSecondSigner(f"drop {name}")
        register(store, is_dropped=True)
        remove_tree(store.table.path)
        remove_tree(store.journal.folder)
        ctx.ledger.forget(name)
    remove_tree(store.table.work_folder)
    forget_settings(project, name)
    for path in (path for path in yaml_files(project.root / "assets") if path.stem == name):
        path.unlink()


def _spec(project: Project, name: str) -> TableSpec:
    """As it was last approved, even if its file is gone."""
    approval = project.approvals.get(name)
    is_cut_short = name in project.drops and is_there(HudiTable.of(project, name).work_folder)
    if is_cut_short and not approval:
        record = (a for a in reversed(read_approvals(project.root).all) if isinstance(a, Approval))
        approval = next((one for one in record if one.table == name), None)
    if approval:
        return project.tables.get(name) or TableSpec.model_validate(
            approval.decisions | {"name": name}
        )
    if name in project.unapproved and name not in project.drops:
        cause = "It has never been approved, so nothing is stored for it."
        raise UsageError(f"Table {name}", cause, f"Remove assets/{name}.yaml.")
    return project.unapproved.get(name) or project.table(name)


def _dependents(project: Project, name: str) -> Iterator[tuple[str, str]]:
    for spec in (*project.tables.values(), *project.written.values()):
        referred = {table for s in spec.sources.values() for table in s.references.values()}
        links: dict[str, Collection[str]] = {
            "`from` or `join`": spec.inputs,
            "`references`": referred,
        }
        links["`through`"] = {rule.through or "" for rule in spec.personal_data}
        if spec.name != name and (how := next((k for k in links if name in links[k]), None)):
            yield (
                f"{spec.file} depends on it, by {how}.",
                f"Drop {spec.name} first, or change its file and approve that.",
            )


def _held(store: StoredTable) -> Iterator[tuple[str, str]]:
    if not store.spec.legal_hold or not (checkpoint := store.checkpoint()).rows:
        return
    hold, days = Hold.of(store.project, store.spec, checkpoint), Counter[date]()
    assert hold
    for rows in store.scan(checkpoint.but(columns=(hold.column,))):
        days.update(filter(None, hold.last_days(rows, list(range(len(rows)))).values()))
    if days:
        yield (
            f"It has {count(days.total(), 'row')} under legal hold, the last until {max(days)}.",
            f"If they are kept elsewhere, remove `legal_hold` from {store.spec.file} and approve.",
        )


def _handed_over(store: StoredTable) -> Iterator[tuple[str, str]]:
    """After a handover, no one source has all of the table."""
    spec = store.spec
    if not spec.has_several_sources:
        return
    checkpoint, waiting = with_handovers(spec, store.checkpoint(), store.ledger)
    if waiting:
        yield f"The handover of {waiting.process} is waiting for it.", "Let ingest catch up."
    for process, owner in checkpoint.owners.items():
        if owner != spec.first_source and spec.first_source not in store.ledger.decisions.retired():
            yield (
                f"{process} has been handed over to {owner}, which rests on this table.",
                f"Hand it back, or retire {spec.first_source} first.",
            )
