"""Step 1. Turns records into changes, in the source's order, with their rows typed and keyed.

sources/debezium knows the formats. Parsing needs no lock; typing needs the table's columns.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from coexist_platform.core.masks import NO_ROW, Mask, Numbers, nullable, to_mask
from coexist_platform.core.records import Record
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ledger.dead_letters import DeadLetter
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.connections import Sources
from coexist_platform.sources.debezium.changes import ChangeBatch, Op, RowName
from coexist_platform.sources.debezium.decoder import Decoder
from coexist_platform.sources.debezium.schema_file import SchemaFile

_NULL_KEY = "A key column is null. Check that `key` names the table's real key."
NO_KEY = "This delete names no row: it has no key, and no key in `before`."


def decode(decoder: Decoder, records: Sequence[Record]) -> ChangeBatch:
    return numbered(decoder.decode(records).in_source_order())


def numbered(changes: ChangeBatch) -> ChangeBatch:
    return changes.but(index=np.arange(len(changes)))


def with_rows(changes: ChangeBatch, pool: RowPool, *, keyed: bool) -> ChangeBatch:
    """Adds the rows to the pool, and the columns that `Change` has for them to the changes."""
    afters = pool.add_images(changes, "after", ~changes.has("fault"))
    has_after = afters != NO_ROW
    named = _add_named_rows(changes, pool, afters) if keyed else np.full(len(changes), NO_ROW)
    rows = np.where(has_after, afters, named)
    keys, identities = pool.keys_of(rows), pool.identities_of(rows)
    faults = pc.coalesce(changes["fault"], pool.faults_of(rows))
    if keyed:
        lacks_identity = to_mask(identities.is_null())
        lacks_key = has_after & (lacks_identity | to_mask(keys.is_null()))
        for is_bad, why in (
            (lacks_key, _NULL_KEY),
            (changes.are(Op.DELETE) & lacks_identity, NO_KEY),
        ):
            faults = pc.coalesce(faults, pc.if_else(is_bad, why, None)) if is_bad.any() else faults
    return changes.but(
        fault=faults,
        fingerprint=pc.if_else(faults.is_null(), changes["fingerprint"], None),
        key=keys,
        identity=identities,
        old_identity=pool.identities_of(np.where(has_after, named, NO_ROW)),
        after=nullable(afters),
        key_row=nullable(np.where(has_after, NO_ROW, named)),
    )


def _add_named_rows(changes: ChangeBatch, pool: RowPool, afters: Numbers) -> Numbers:
    """The key of the row that each change removes or replaces, where `after` does not tell."""
    is_sound, has_key, is_delete = (
        ~changes.has("fault"),
        changes.carry("key"),
        changes.are(Op.DELETE),
    )
    by_before = is_sound & ~has_key & (is_delete | changes.are(Op.UPDATE))
    chosen: dict[RowName, Mask] = {
        "key": ~is_sound | is_delete,
        "before": by_before,
        "old_key": pool.are_partial(afters) | changes.whose_group(lambda g: g.info.may_omit_values),
    }
    # Only the key is taken from a before image, since its other columns may hold fillers.
    named, only = np.full(len(changes), NO_ROW), {column.name for column in pool.plan.identity}
    for name, its in chosen.items() if only else ():
        named = np.maximum(named, pool.add_images(changes, name, its, only))
    return named


def decoded_letters(
    sources: Sources, spec: TableSpec, letters: Iterable[DeadLetter]
) -> Iterator[tuple[list[DeadLetter], ChangeBatch]]:
    """In their own order, in runs that have their schemas in one place."""
    for path, run in groupby(letters, lambda letter: letter.schemas):
        decoder, its = sources.decoder(spec, SchemaFile(Path(path)) if path else None), list(run)
        yield its, numbered(decoder.decode([letter.record for letter in its]))
