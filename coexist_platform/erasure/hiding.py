"""Takes a person out of everything that this product reads: the rows, the past and the feed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.config.failure_points import passing
from coexist_platform.erasure.accounts import Tally
from coexist_platform.erasure.redaction import only_key, redact
from coexist_platform.erasure.subjects import claims_of
from coexist_platform.ingest.assemble import unprompted_lines
from coexist_platform.ingest.claims import Claim, Claims, among, blanked
from coexist_platform.ingest.removal import in_commits
from coexist_platform.ingest.store import Store, Write
from coexist_platform.ingest.workbench import Workbench
from coexist_platform.journal.conflicts import conflict_rows, conflicts_in
from coexist_platform.journal.files import image
from coexist_platform.ledger.suppressions import Listed, SuppressionList
from coexist_platform.model.arrow import conform
from coexist_platform.model.checkpoint import Checkpoint
from coexist_platform.model.names import KEY, SEQUENCE
from coexist_platform.model.table_spec import TableSpec
from coexist_platform.reading.consumer import read_by_all
from coexist_platform.reading.stored import Stored


def hide(bench: Workbench, spec: TableSpec, listed: SuppressionList) -> Tally:
    """The rows go first, or a read of the past would find nothing to undo and show them."""
    tally = Tally()
    store, last = bench.store(spec), max(listed.subjects)
    if store.table.last_commit() and store.checkpoint().erased_through < last:
        bench.spark()  # Started first, so that ingest does not wait for that too.
    # A table with no commit is locked too, since its first load may be under way.
    with store.locked() as writer:
        if (claims := claims_of(bench, spec, listed)) is None:
            return tally
        checkpoint, staying = store.checkpoint(), set[Listed]()
        store.journal.drop_after(checkpoint.sequence, writer.lease)
        for rows in in_commits(_exposed_rows(bench, store, claims, staying)):
            tally.add(found := claims.on(rows))
            checkpoint = store.commit(writer, _erasing(rows, found, checkpoint))
        conflicts = _conflicts_without(claims, store.conflicts.read(checkpoint))
        if checkpoint.erased_through < last or conflicts is not None:
            stamped = checkpoint.but(erased_through=max(last, checkpoint.erased_through))
            checkpoint = store.commit(
                writer, replace(Write.progress_only(stamped), conflicts=conflicts)
            )
        store.conflicts.drop_others(checkpoint, writer.lease)
        writer.lease.write(store.table.erasure_marker, str(checkpoint.erased_through).encode())
    passing("erasure.rows_hidden")
    told = read_by_all(Stored(store.table, store.journal), bench.ledger.consumers)
    redact(store, claims, staying, told if claims.has_personal_key else 0)
    return tally


def _exposed_rows(
    bench: Workbench, store: Store, claims: Claims, staying: set[Listed]
) -> Iterator[pa.Table]:
    """Their keys are listed on the way, since the rows that depend on them are found by those."""
    columns = read = claims.checkpoint.columns
    if not any(rule.blank for rule in claims.spec.personal_data):
        # A row that goes whole is known by its key and its partition.
        partition = claims.checkpoint.layout.partition_by
        placing = partition and claims.checkpoint.column(partition.column)
        read = tuple(c for c in columns if c in claims.needed_columns or c == placing)
    for rows in store.scan(claims.checkpoint.but(columns=read)):
        if found := claims.on(rows):
            bench.ledger.suppressions.add(keys := claims.keys_of(rows, found))
            claims.listed.add(keys)
            staying |= claims.keys_of(rows, [claim for claim in found if not claim.dooms])
            exposed = rows.filter(among(len(rows), (c.row for c in found if c.is_exposed)))
            yield conform(exposed, read, columns)


def _conflicts_without(claims: Claims, stored: pa.Table) -> pa.Table | None:
    """None if no conflict has anything of theirs. A blanked column is no longer in conflict."""
    if not (found := [claim for claim in claims.on(stored) if claim.is_exposed]):
        return None
    conflicts = list(conflicts_in(stored))
    for claim in found:
        conflict = conflicts[claim.row // 2]
        conflict.columns = [n for n in conflict.columns if claim.blank and n not in claim.blank]
    rows = blanked(stored, found).select([column.name for column in claims.checkpoint.columns])
    return conflict_rows([conflict for conflict in conflicts if conflict.columns], rows)


def _erasing(rows: pa.Table, found: Sequence[Claim], checkpoint: Checkpoint) -> Write:
    count = len(rows)
    doomed = {claim.row for claim in found if claim.dooms}
    is_doomed, rows = pa.array(among(count, doomed)), blanked(rows, found)
    lines = unprompted_lines(rows[KEY], checkpoint.sequence + 1, {"erased": True})
    data = rows.drop_columns([KEY, SEQUENCE])
    lines["op"] = pc.if_else(is_doomed, "delete", "update")
    lines["before"] = image(only_key(data, checkpoint.key_columns, doomed), pa.repeat(False, count))
    lines["after"] = image(data, is_doomed)
    rows = rows.drop_columns(SEQUENCE).append_column(SEQUENCE, lines["sequence"])
    advanced = checkpoint.but(
        sequence=checkpoint.sequence + count, rows=checkpoint.rows - len(doomed)
    )
    return Write(
        advanced, pa.table(lines), rows.filter(pc.invert(is_doomed)), rows.filter(is_doomed)
    )
