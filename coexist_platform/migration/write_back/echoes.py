"""Ends the round that two triggers would keep going, each stamping a column for the other."""

from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.migration.write_back.owed import Owed, OwedReader
from coexist_platform.table.journal.files import is_change


def without_second_echoes(ctx: Context, reader: OwedReader, entries: Sequence[Owed]) -> list[Owed]:
    """What a trigger changes during our write is delivered. What that sets off in turn is not."""
    store = reader.store
    echoes = {
        (one.source_name, *record)
        for one in store.spec.streams
        if one.source.write_back
        for record in ctx.ledger.write_backs.echoes(one)
    }
    if not (echoes and entries):
        return list(entries)
    is_theirs = pc.field("key").isin(pa.array({one.key for one in entries}, pa.string()))
    past = store.journal.entries(reader.checkpoint, is_change() & is_theirs).to_pylist()
    answering, seconds = defaultdict[str, set[str]](set), set()
    for entry in past:
        # The sources whose echoes have followed the row's last change of its own.
        sources = answering[entry["key"]]
        is_echo = (entry["source"], entry["partition"], entry["offset"]) in echoes
        sources.add(entry["source"]) if is_echo else sources.clear()
        seconds |= {entry["sequence"]} if len(sources) > 1 else set()
    # The target may still hold what those would have replaced.
    kept = [one for one in entries if one.sequences[0] not in seconds]
    stale = defaultdict(list)
    for skipped in reader.again(seconds):
        stale[skipped.key].append(skipped)
    for owed in kept:
        for skipped in stale[owed.key]:
            for name in skipped.columns:
                owed.also_seen.setdefault(name, []).append((skipped.before or {}).get(name))
    return kept
