"""Checks of a table's approval, files, keys, commits and dead letters."""

import hashlib

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.errors import CoexistError, TableDamaged
from coexist_platform.core.keys import record_keys
from coexist_platform.core.names import KEY
from coexist_platform.core.units import count
from coexist_platform.io.locations import for_spark
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.checks.verdict import Figures, Verdict
from coexist_platform.monitoring.status import left_out_notice, pause_notice
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.proposals.consequences import consequences
from coexist_platform.table.hudi.spark_calls import GetSpark, spark_errors
from coexist_platform.table.hudi.table import HudiTable
from coexist_platform.table.outside_commits import audit_commits
from coexist_platform.table.stored import StoredTable

_ALWAYS_READ_BELOW = 100_000
_ON_A_CLUSTER_FROM = 5_000_000


def approved(inspection: Inspection, spec: TableSpec) -> Verdict:
    """A person has approved the decisions in the table's file."""
    project = inspection.ctx.project
    signature = project.approvals[spec.name].summary
    if fallback := project.fallbacks.get(spec.name):
        return Verdict(False, f"{fallback.error} Its last approved decisions apply. {signature}")
    for error in project.unsigned:
        return Verdict(False, f"{error} {signature}")
    if proposal := project.proposals.get(spec.name):
        effects = consequences(inspection.ctx, proposal, compares_rows=False)
        return Verdict(False, " ".join([proposal.summary, *effects, signature]))
    return Verdict(True, signature)


def files_intact(inspection: Inspection, spec: TableSpec) -> Verdict:
    """The storage belongs to this project, and its files match the table's commits."""
    store = inspection.ctx.store(spec)
    store.require_ownership(claim=False)
    files = store.table.require_intact()
    committed = store.checkpoint().sequence
    store.journal.require_whole(committed)
    try:
        store.journal.require_explained(committed)
    except TableDamaged:
        if StoredTable(store.project, spec).checkpoint().sequence == committed:  # Read afresh.
            raise
    return Verdict(True, f"{count(len(files), 'file')} as committed.", {"files": len(files)})


def key_uniqueness(inspection: Inspection, spec: TableSpec) -> Verdict:
    """No two rows have the same key. Reads the key columns from the table's own files."""
    ctx, store = inspection.ctx, inspection.ctx.store(spec)
    rows, audit = store.checkpoint().rows, ctx.ledger.audits.of(spec.name)
    surplus, is_in_doubt = audit.duplicates, keys_are_in_doubt(store)
    if inspection.scans and (inspection.thorough or rows < _ALWAYS_READ_BELOW or is_in_doubt):
        # Fingerprint before the read, so that a change during it does not count as verified.
        sound, faulty = _stamps(ctx.store(spec))
        try:
            is_large = ctx.project.settings.spark.remote and rows >= _ON_A_CLUSTER_FROM
            rows, surplus = (
                _count_keys_on_spark(ctx.spark, store) if is_large else _count_keys(store.table)
            )
        except CoexistError:
            ctx.ledger.audits.record_keys(spec.name, "", audit.duplicates)
            raise
        ctx.ledger.audits.record_keys(spec.name, faulty if surplus else sound, surplus)
    elif rows and is_in_doubt and not surplus:
        return Verdict.unchecked("It has new files, whose keys have yet to be read.")
    figures: Figures = {"rows": rows, "duplicates": surplus}
    if not surplus:
        return Verdict(True, f"{count(rows, 'row')}, each with its own key.", figures)
    message = (
        f"{count(surplus, 'row')} with another row's key, or none. Something else has written to "
        f"the table: stop it, and run `coexist resnapshot {spec.name}`."
    )
    return Verdict(False, message, figures)


def keys_are_in_doubt(store: StoredTable) -> bool:
    """Whether the table has changed in a way that could invalidate the last full key scan."""
    return store.ledger.audits.of(store.name).keys_stamp not in _stamps(store)


def _stamps(store: StoredTable) -> tuple[str, str]:
    """Fingerprints for a clean key scan, and for a failed one, which any commit invalidates."""
    audit = audit_commits(store.table, store.ledger)
    state = repr((sorted(store.files().current), audit.last_outside_commit))
    sound = hashlib.sha256(state.encode()).hexdigest()[:32]
    return sound, f"{sound} {audit.examined_through}"


def _count_keys(table: HudiTable) -> tuple[int, int]:
    commit = table.last_commit()
    columns = commit.checkpoint.key_columns if commit else []
    pieces = table.scan(columns) if commit else ()
    # Recomputed from the columns, since an outside writer may have set Hudi's key wrongly.
    parts = [record_keys(rows, columns) if columns else rows[KEY] for rows in pieces]
    keys = pa.chunked_array([chunk for part in parts for chunk in part.chunks], pa.string())
    return len(keys), len(keys) - pc.count_distinct(keys.cast(pa.large_string())).as_py()


def _count_keys_on_spark(spark: GetSpark, store: StoredTable) -> tuple[int, int]:
    names = ", ".join(f"`{column.name}`" for column in store.checkpoint().key_columns) or KEY
    with spark_errors(f"Table {store.table.name}", "Spark failed to read it"):
        rows = spark().read.format("hudi").load(for_spark(store.table.swap.live_path))
        [(total, distinct)] = rows.selectExpr("count(*)", f"count(DISTINCT {names})").collect()
    return total, total - distinct


def outside_commits(inspection: Inspection, spec: TableSpec) -> Verdict:
    """No other program has written to the table without a person acknowledging it."""
    audit = audit_commits(inspection.ctx.store(spec).table, inspection.ctx.ledger)
    figures: Figures = {"commits": audit.outside_commits}
    if not audit.outside_commits:
        return Verdict(True, "No commit by another program is unacknowledged.", figures)
    message = (
        f"{count(audit.outside_commits, 'commit')} by another program, the last at instant "
        f"{audit.last_outside_commit}. The journal lacks those changes. `coexist resnapshot "
        f"{spec.name}` undoes them; `coexist acknowledge {spec.name}` keeps them."
    )
    return Verdict(False, message, figures)


def flowing(inspection: Inspection, spec: TableSpec) -> Verdict:
    """Ingest is not paused, stopped for a person's decision, or failing to commit."""
    ctx = inspection.ctx
    conditions = [ctx.ledger.conditions.of(one.stream_name) for one in ctx.active_streams([spec])]
    for condition in conditions:
        if condition.problem:
            return Verdict(False, condition.problem, {"failures": condition.failures})
    if any(stream.awaits_snapshot for stream in ctx.store(spec).checkpoint().streams.values()):
        cause = "A resnapshot has skipped records, and has not yet finished."
        return Verdict(
            False, f"{cause} If it is not running, run `coexist resnapshot {spec.name}`."
        )
    for one in ctx.active_streams([spec]):
        if rows := ctx.store(spec).checkpoint().stream(one.source_name).rows_left_out:
            return Verdict(False, left_out_notice(one, rows), {"rows_left_out": rows})
    if paused := next((condition for condition in conditions if condition.paused), None):
        return Verdict(True, pause_notice(spec, paused), caveat="paused")
    return Verdict(True, "Nothing holds it up.")


def dead_letters(inspection: Inspection, spec: TableSpec) -> Verdict:
    """Every dead-lettered record has been replayed or discarded."""
    letters = inspection.ctx.ledger.dead_letters.open_in(spec.name, values=False)
    if not letters:
        return Verdict(True, "There are no dead letters.", {"open": 0})
    message = (
        f"{count(len(letters), 'dead letter')}. {letters[0].record.address}: "
        f"{letters[0].cause} Mend that, and run `coexist dead-letters replay`. "
        "`coexist dead-letters` shows the records, and can discard them."
    )
    return Verdict(False, message, {"open": len(letters)})
