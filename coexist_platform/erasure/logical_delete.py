"""Logical delete: removes a person from current rows, history and the change feed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.arrow import conform, only_key
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.masks import among
from coexist_platform.core.names import KEY, SEQUENCE
from coexist_platform.erasure.receipt_updates import RowCounts
from coexist_platform.erasure.redaction import redact
from coexist_platform.erasure.stored_rows import current_rows
from coexist_platform.erasure.subjects import matcher_for
from coexist_platform.io.failpoints import failpoint
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.ledger.suppressions import SuppressedKey, SuppressionList
from coexist_platform.privacy.matching import Match, SubjectMatcher, blanked
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.read.consumer import read_by_all
from coexist_platform.table.journal.conflicts import conflict_rows, conflicts_in
from coexist_platform.table.journal.files import image
from coexist_platform.table.stored import StoredTable, Write
from coexist_platform.table.writes import in_commits, journal_lines


def delete_logically(ctx: Context, spec: TableSpec, listed: SuppressionList) -> RowCounts:
    """Rows go before the journal is redacted, or time travel could not undo them correctly."""
    row_counts = RowCounts()
    store, last = ctx.store(spec), max(listed.subjects)
    if store.table.last_commit() and store.checkpoint().erased_through < last:
        store.warm_up()
    # A table with no commit is locked too, since its first load may be under way.
    with store.locked() as writer:
        if (matcher := matcher_for(ctx.store(spec), listed)) is None:
            return row_counts
        checkpoint, staying = store.checkpoint(), set[SuppressedKey]()
        store.journal.drop_after(checkpoint.sequence, writer.lease)
        for rows in in_commits(_exposed_rows(ctx.ledger, store, matcher, staying)):
            row_counts.add(found := matcher.on(rows))
            checkpoint = store.commit(writer, _erasing(rows, found, checkpoint))
        conflicts = _conflicts_without(matcher, store.conflicts.read(checkpoint))
        if checkpoint.erased_through < last or conflicts is not None:
            stamped = checkpoint.but(erased_through=max(last, checkpoint.erased_through))
            checkpoint = store.commit(
                writer, replace(Write.progress_only(stamped), conflicts=conflicts)
            )
        row_counts.last_change = checkpoint.sequence
        store.conflicts.drop_others(checkpoint, writer.lease)
        writer.lease.write(store.table.erasure_marker, str(checkpoint.erased_through).encode())
    failpoint("erasure.rows_hidden")
    told = read_by_all(store, ctx.ledger.consumers)
    redact(store, matcher, staying, told if matcher.has_personal_key else 0)
    return row_counts


def _exposed_rows(
    ledger: Ledger, store: StoredTable, matcher: SubjectMatcher, staying: set[SuppressedKey]
) -> Iterator[pa.Table]:
    """Yields the rows to erase, and suppresses their keys so that child rows can be found."""
    columns = read = matcher.checkpoint.columns
    holds = set[SuppressedKey]()
    if not (matcher.mentions.columns or any(r.blank or r.blank_if_held for r in matcher.rules)):
        # Deleting a whole row needs only its key and partition.
        partition = matcher.checkpoint.layout.partition_by
        placing = partition and matcher.checkpoint.column(partition.column)
        read = tuple(c for c in columns if c in matcher.needed_columns or c == placing)
    for rows in current_rows(store, matcher, read):
        if found := matcher.on(rows):
            ledger.suppressions.add(keys := matcher.keys_of(rows, found))
            matcher.listed.add(keys)
            staying |= matcher.keys_of(rows, [match for match in found if not match.dooms])
            exposed = rows.filter(among(len(rows), (c.row for c in found if c.is_exposed)))
            holds |= matcher.holds_of(rows, found)
            yield conform(exposed, read, columns)
    # A row's date, or the table's hold, may have changed since they were listed.
    if holds or matcher.listed.size(matcher.hold_prefix):
        ledger.suppressions.replace(matcher.hold_prefix, matcher.listed.subjects, holds)
        matcher.listed.drop(matcher.hold_prefix)
        matcher.listed.add(holds)


def _conflicts_without(matcher: SubjectMatcher, stored: pa.Table) -> pa.Table | None:
    """None if no conflict involves the person. A blanked column is no longer in conflict."""
    if not (found := [match for match in matcher.on(stored) if match.is_exposed]):
        return None
    conflicts = list(conflicts_in(stored))
    for match in (match for match in found if not match.is_mention):
        conflict = conflicts[match.row // 2]
        conflict.columns = [n for n in conflict.columns if match.blank and n not in match.blank]
    rows = blanked(stored, found).select([column.name for column in matcher.checkpoint.columns])
    return conflict_rows([conflict for conflict in conflicts if conflict.columns], rows)


def _erasing(rows: pa.Table, found: Sequence[Match], checkpoint: Checkpoint) -> Write:
    count = len(rows)
    doomed = {match.row for match in found if match.dooms}
    is_doomed, rows = pa.array(among(count, doomed)), blanked(rows, found)
    lines = journal_lines(rows[KEY], checkpoint.sequence + 1, {"erased": True})
    data, key = rows.drop_columns([KEY, SEQUENCE]), [c.name for c in checkpoint.key_columns]
    lines["op"] = pc.if_else(is_doomed, "delete", "update")
    lines["before"] = image(only_key(data, key, among(count, doomed)), pa.repeat(False, count))
    lines["after"] = image(data, is_doomed)
    rows = rows.drop_columns(SEQUENCE).append_column(SEQUENCE, lines["sequence"])
    advanced = checkpoint.but(
        sequence=checkpoint.sequence + count, rows=checkpoint.rows - len(doomed)
    )
    return Write(
        advanced, pa.table(lines), rows.filter(pc.invert(is_doomed)), rows.filter(is_doomed)
    )
