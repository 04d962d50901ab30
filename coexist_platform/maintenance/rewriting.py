"""Compacts a few file groups without Spark, for an erasure that is not to wait for a JVM."""

from collections.abc import Collection, Iterator

from coexist_platform.io.failpoints import failpoint
from coexist_platform.table.hudi.file_groups import GroupId, Slice
from coexist_platform.table.stored import StoredTable

_MOST_BYTES, _MOST_LOG_BYTES = 256 * 10**6, 32 * 10**6
"""In one commit. Ingest waits for it, and its logs are merged in memory."""


def rewrite_groups(store: StoredTable, groups: Collection[GroupId]) -> set[GroupId]:
    """Returns those that it has rewritten. The others are for Hudi's compactor."""
    done = set[GroupId]()
    # A view advances only by Hudi's own compactions.
    while len(done) < len(groups) and not store.spec.engines:
        with store.locked() as writer:
            if store.table.pending("compaction") or not writer.writes_directly():
                break
            current = store.files().current
            slices = {g: current[g] for g in groups if g in current and g not in done}
            if not (chosen := dict(_for_one_commit(slices))):
                break
            instant, size = writer.rewrite(list(chosen.values()), store.checkpoint())
        store.ledger.spending.record(store.name, instant, size)
        failpoint("compaction.rewritten")
        done |= chosen.keys()
    return done


def _for_one_commit(slices: dict[GroupId, Slice]) -> Iterator[tuple[GroupId, Slice]]:
    size = log_size = 0
    for group, its in slices.items():
        fits = size + its.base_size <= _MOST_BYTES and log_size + its.log_size <= _MOST_LOG_BYTES
        if fits and its.logs and its.is_ours:
            size, log_size = size + its.base_size, log_size + its.log_size
            yield group, its
