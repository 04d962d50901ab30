"""Applies, a column at a time, the changes in which a source writes its own values or echoes.

It marks every other change as disputed. `Merge` takes all the changes to those keys.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Column
from coexist_platform.core.masks import NO_ROW, Mask, Numbers, codes, paired, pick
from coexist_platform.ingest.batch import Entry, entry_table
from coexist_platform.ingest.chains import Chains
from coexist_platform.ingest.multisource.cells import Cells, differing_rows
from coexist_platform.ingest.multisource.owners import Owners
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ingest.schema.columns import ColumnPlan
from coexist_platform.sources.debezium.changes import ChangeBatch, Op
from coexist_platform.sources.debezium.documents import as_texts
from coexist_platform.table.journal.conflicts import EXISTENCE


class Undisputed:
    def __init__(
        self, changes: ChangeBatch, chains: Chains, pool: RowPool, rows: pa.Table, owners: Owners
    ) -> None:
        self._changes, self._chains, self._pool, self._rows = changes, chains, pool, rows
        self._afters = afters = changes.numbers("after", NO_ROW)
        self._befores = changes.numbers("before", NO_ROW)
        self._is_delete, exists = changes.are(Op.DELETE), chains.before(afters) != NO_ROW
        self._creates, self._updates = ~exists & ~self._is_delete, exists & ~self._is_delete
        self._owns = _ownership(owners, pool.plan, rows)
        # Ownership follows a row's scope, which stays as it was when the row was stored or made.
        self._judged_by = chains.carried(afters, self._creates)

        self.is_disputed = ~self._updates & ~self._owns(EXISTENCE, self._judged_by)
        self.is_disputed |= self._is_delete & ~exists
        self.is_echo = np.zeros(len(changes), np.bool_)
        self.alters = np.zeros(len(changes), np.bool_)
        self._origins = {
            column.name: self._follow(column, column.name in owners.scope_columns)
            for column in pool.plan.columns
        }

    def entries(
        self, others: Sequence[Entry], is_ours: Mask, rows: pa.Table
    ) -> tuple[pa.Table, pa.Table]:
        """All entries, and `rows` followed by those that were pieced together here."""
        alters = self.alters & is_ours
        pieced = [self._rows[name].take(origins[alters]) for name, origins in self._origins.items()]
        afters = np.where(alters, len(rows) + alters.cumsum() - 1, self._afters)
        is_entry = alters | ~self._updates
        befores = self._chains.before(self._chains.carried(afters, is_entry))
        keys = pc.if_else(
            self._is_delete, self._pool.keys_of(self._judged_by), self._changes["key"]
        )
        entries = entry_table(
            others, is_ours, keys, *(np.where(is_entry, side, NO_ROW) for side in (befores, afters))
        )
        return entries, pa.concat_tables([rows, pa.Table.from_arrays(pieced, schema=rows.schema)])

    def _follow(self, column: Column, is_scope: bool) -> Numbers:
        """For each change, the row that has the register's value of this column afterwards."""
        changes, chains, afters, plan = self._changes, self._chains, self._afters, self._pool.plan
        is_sent = changes.whose_group(
            lambda group: (
                "after" in group.rows
                and column.name in plan.bindings.get(group.rows["after"].schema, ())
            )
        )
        if column in plan.key or not is_sent.any():
            return chains.carried(afters, self._creates)
        differ = partial(differing_rows, self._rows[column.name], column=column)
        is_mine = self._owns(column.name, self._judged_by)
        is_whole, has_before = changes.are(Op.INSERT, Op.SNAPSHOT), self._befores != NO_ROW
        written = is_sent & self._updates & (is_whole | ~has_before | differ(afters, self._befores))
        held = chains.before(chains.carried(afters, self._creates | (written & is_mine)))
        is_new = np.zeros_like(written)
        is_new[written] = differ(afters[written], held[written])
        is_foreign = written & ~is_mine & ~changes.are(Op.SNAPSHOT)

        self.is_disputed |= is_sent & ~is_mine & ~is_whole & ~has_before
        self.is_disputed |= is_new & (is_foreign | (is_mine & is_scope))
        self.is_disputed |= (
            written & changes.are(Op.INSERT) & (is_mine != self._owns(column.name, afters))
        )
        self.is_echo |= is_foreign
        self.alters |= is_new & is_mine
        return chains.carried(afters, self._creates | (is_new & is_mine))


def _ownership(owners: Owners, plan: ColumnPlan, rows: pa.Table) -> Callable[[str, Numbers], Mask]:
    """Whether the source owns a column in each of some rows. Each scope is looked up once."""
    scopes = np.zeros(len(rows), np.int64)
    for column in (column for column in plan.columns if column.name in owners.scope_columns):
        values = rows[column.name].combine_chunks()
        scopes = paired(scopes, codes(as_texts(values) if column.type.children else values))
    samples = np.unique(scopes, return_index=True)[1].tolist()
    cells = Cells(rows, plan.columns, samples)

    def owns(name: str, numbers: Numbers) -> Mask:
        answers = [owners.of(name, cells.texts(row)) == plan.source_name for row in samples]
        return np.array([*answers, False])[pick(scopes, numbers)]

    return owns
