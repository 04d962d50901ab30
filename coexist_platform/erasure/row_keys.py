"""Finds the keys of a person's current and past rows, by which child rows are matched."""

import pyarrow as pa

from coexist_platform.context import Context
from coexist_platform.erasure.proof.findings import Findings
from coexist_platform.erasure.proof.search import search_table
from coexist_platform.erasure.receipt_updates import RowCounts
from coexist_platform.erasure.stored_rows import current_rows
from coexist_platform.erasure.subjects import matcher_for
from coexist_platform.ledger.suppressions import SuppressedKey, SuppressionList
from coexist_platform.privacy.matching import SubjectMatcher
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.stored import StoredTable


def gather_keys(
    ctx: Context, spec: TableSpec, listed: SuppressionList, findings: Findings
) -> tuple[set[SuppressedKey], RowCounts]:
    """Adds the person's keys to `listed`, and returns them with counts of the current rows."""
    store, row_counts, keys = ctx.store(spec), RowCounts(), set[SuppressedKey]()
    if matcher := matcher_for(ctx.store(spec), listed):
        for rows in current_rows(store, matcher, matcher.needed_columns):
            row_counts.add(found := matcher.on(rows))
            keys |= matcher.keys_of(rows, found) | matcher.ids_of(rows, found)
            keys |= matcher.holds_of(rows, found)
        listed.add(keys)
    findings.keys.clear()
    search_table(ctx, spec, listed, findings)
    if matcher and (former := findings.keys - keys):
        keys |= _still_theirs(store, matcher, former, row_counts)
        listed.add(keys)
    return keys, row_counts


def _still_theirs(
    store: StoredTable, matcher: SubjectMatcher, former: set[SuppressedKey], row_counts: RowCounts
) -> set[SuppressedKey]:
    """The former keys whose rows are deleted or name nobody, rather than someone else."""
    asked = SuppressionList(matcher.listed.key, matcher.listed.subjects)
    asked.add(former)
    matcher, passed_on = matcher.with_list(asked), set[SuppressedKey]()
    checkpoint, keys = (
        matcher.checkpoint.but(columns=matcher.needed_columns),
        matcher.record_keys(former),
    )
    for rows in (
        store.scan(checkpoint)
        if keys is None
        else store.find(pa.array(list(keys), pa.string()), checkpoint)
    ):
        row_counts.add(found := matcher.on(rows))
        passed_on |= matcher.listed_keys(rows) - matcher.keys_of(rows, found)
    return former - passed_on
