"""Works out a joined table's rows: all of them, or those that its inputs' changes touch."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import values_differ
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.keys import whole_keys
from coexist_platform.core.masks import Mask, Numbers, to_mask
from coexist_platform.core.names import KEY
from coexist_platform.joins.index import Sorted
from coexist_platform.joins.inputs import TIME, Stretch, rows_through
from coexist_platform.joins.plan import JoinPlan, all_rows
from coexist_platform.table.stored import StoredTable
from coexist_platform.table.writes import in_commits


class Difference(NamedTuple):
    """Each table has the source's time of the last change that touched the row."""

    deleted: pa.Table
    before: pa.Table
    after: pa.Table
    inserted: pa.Table

    def with_moves_split(self, key: Sequence[Column]) -> "Difference":
        """Each as a delete and an insert, since one row may take the key that another frees."""
        is_moved = _differ(self.before, self.after, key)
        return Difference(
            pa.concat_tables([self.deleted, self.before.filter(is_moved)]),
            self.before.filter(~is_moved),
            self.after.filter(~is_moved),
            pa.concat_tables([self.inserted, self.after.filter(is_moved)]),
        )


def every_row(
    plan: JoinPlan, stores: Mapping[str, StoredTable], sequences: Mapping[str, int]
) -> Iterator[pa.Table]:
    """Streams the root. Of each joined table, the columns that are needed are held in memory."""

    def read(number: int) -> Iterator[pa.Table]:
        step = plan.steps[number]
        rows = rows_through(stores[step.table], sequences[step.table], step.columns)
        return map(step.filtered, rows)

    held = {}
    for number, step in enumerate(plan.steps):
        if number and step.columns:
            rows = all_rows(read(number), step.columns)
            held[number] = Sorted.of(rows, step.offered(rows))
    for roots in in_commits(read(0)):
        picks = [roots]
        for number, step in enumerate(plan.steps[1:], 1):
            wanted = step.wanted(picks) if step.columns else None
            picks.append(
                roots if wanted is None else step.picked(held[number].having(wanted), wanted)
            )
        yield plan.rows(picks)


def difference(plan: JoinPlan, stretches: Mapping[str, Stretch]) -> Difference:
    """Joins the touched root rows as they were and as they are, and compares the two."""
    inputs = [stretches[step.table] for step in plan.steps]
    changed = [its.changed(step.columns) for step, its in zip(plan.steps, inputs, strict=True)]
    keys = _touched(plan, inputs, changed)
    roots = inputs[0].with_keys(keys)
    picks = [[plan.steps[0].filtered(rows)] for rows in roots]
    times = [_latest(changed[0][KEY], changed[0][TIME], side[0][KEY]) for side in picks]
    for step, its, images in list(zip(plan.steps, inputs, changed, strict=True))[1:]:
        if not step.columns:
            picks = [[*side, side[0]] for side in picks]
            continue
        wanted = [step.wanted(side) for side in picks]
        texts = pa.concat_arrays([one.combine_chunks() for one in wanted])
        for n, candidates in enumerate(its.having([own for own, _, _ in step.match], texts)):
            picks[n].append(step.picked(candidates, wanted[n]))
            times[n] = np.maximum(times[n], _latest(step.offered(images), images[TIME], wanted[n]))
    every_key = pa.concat_arrays([side[0][KEY].combine_chunks() for side in picks])
    old, new = (
        rows.append_column(TIME, pa.array(at, mask=at == 0))
        for rows in map(plan.rows, picks)
        for at in [_latest(every_key, pa.array(np.concatenate(times)), rows[KEY])]
    )
    return _compared(plan, old, new)


def _touched(plan: JoinPlan, inputs: Sequence[Stretch], changed: Sequence[pa.Table]) -> pa.Array:
    """The root keys that some changed row matches, or matched. It follows the joins backwards."""
    reached = [[rows] for rows in changed]
    for number, step in reversed(list(enumerate(plan.steps))):
        if not (number and step.columns):
            continue
        rows = step.filtered(all_rows(reached[number], step.columns))
        last = max(earlier for _, earlier, _ in step.match)
        pairs = [(own, other) for own, earlier, other in step.match if earlier == last]
        texts = whole_keys(rows, [own for own, _ in pairs])
        columns = [other for _, other in pairs]
        if not last and columns == plan.key:
            reached[0].append(pa.table({KEY: texts}))
        else:
            reached[last] += inputs[last].having(columns, texts)
    keys = pa.chunked_array([c for rows in reached[0] for c in rows[KEY].chunks], pa.string())
    return pc.unique(keys).drop_null()


def _latest(texts: pa.Array, times: pa.Array, wanted: pa.ChunkedArray) -> Numbers:
    """For each wanted text, the highest time that comes with it, or else 0."""
    newest = pa.table({"text": texts, "at": times}).group_by("text").aggregate([("at", "max")])
    found = pc.index_in(wanted, newest["text"].combine_chunks(), skip_nulls=True)
    return np.asarray(newest["at_max"].take(found).fill_null(0), np.int64)


def _compared(plan: JoinPlan, old: pa.Table, new: pa.Table) -> Difference:
    places = pc.index_in(new[KEY], old[KEY].combine_chunks())
    before, after = old.take(places.drop_null()), new.filter(places.is_valid())
    is_altered = _differ(before, after, plan.columns)
    is_gone = ~to_mask(pc.is_in(old[KEY], new[KEY].combine_chunks()))
    return Difference(
        old.filter(is_gone),
        before.filter(is_altered),
        after.filter(is_altered),
        new.filter(places.is_null()),
    )


def _differ(before: pa.Table, after: pa.Table, columns: Sequence[Column]) -> Mask:
    each = (values_differ(before[c.name], after[c.name], c.type) for c in columns)
    return reduce(np.logical_or, each, np.zeros(len(before), np.bool_))
