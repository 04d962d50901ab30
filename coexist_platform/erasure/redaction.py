"""Redacts a person from a journal. Entries keep their numbers, so cursors stay valid."""

from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import only_key
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.masks import among
from coexist_platform.erasure.history import redact_history
from coexist_platform.erasure.journal_matches import JournalMatches, judge_entries, judge_file
from coexist_platform.erasure.search_cache import for_file, is_absent
from coexist_platform.io.failpoints import failpoint
from coexist_platform.io.threads import side_by_side
from coexist_platform.ledger.suppressions import SuppressedKey
from coexist_platform.privacy.matching import SubjectMatcher, blanked
from coexist_platform.table.journal.files import IMAGES, JournalFile, image
from coexist_platform.table.stored import StoredTable


def redact(
    store: StoredTable,
    matcher: SubjectMatcher,
    staying: Collection[SuppressedKey],
    read_through: int,
) -> None:
    """Keeps the keys in `staying` (held or blanked rows), and deletes after `read_through`."""

    def spent(judged: JournalMatches) -> list[int]:
        bare = [n for n, keys in judged.bare_keys.items() if any(k not in staying for k in keys)]
        sequences = judged.entries["sequence"]
        return bare + [n for n in judged.notices if sequences[n].as_py() <= read_through]

    def redact_file(file: JournalFile) -> None:
        if file.last > committed or is_absent(matcher, file.path):
            return
        its = for_file(matcher, file.path)
        if any(judged.is_exposed or spent(judged) for judged in judge_file(its, file)):
            parquet, columns = file.open()
            judged = judge_entries(its, parquet.read(), columns)
            entries = _redacted(judged, spent(judged), matcher.checkpoint.key_columns)
            store.journal.save(entries, columns, lease)
            failpoint("erasure.journal_redacted")

    with store.tidying() as lease:
        committed = store.checkpoint().sequence
        side_by_side(redact_file, store.journal.all_files())
        redact_history(store, matcher, lease)


def _redacted(judged: JournalMatches, spent: Sequence[int], key: Sequence[Column]) -> pa.Table:
    entries, count = judged.entries, len(judged.entries)
    had_before, had_after = (entries[name].is_valid().to_numpy() for name in IMAGES)
    before_goes, after_goes = (
        among(count, (match.row for match in judged.on[name] if match.dooms)) for name in IMAGES
    )
    has_before, has_after = had_before & ~before_goes, had_after & ~after_goes
    # Consumers may not have read a delete yet, so its key stays. Other erased entries are emptied.
    is_notice = before_goes & ~had_after
    is_empty = among(count, spent) | (after_goes & ~has_before)
    is_touched = among(count, (c.row for on in judged.on.values() for c in on if c.is_exposed))

    rows = {n: blanked(pa.Table.from_struct_array(entries[n]), judged.on[n]) for n in IMAGES}
    notices = only_key(rows["before"], [column.name for column in key], is_notice)
    op = pc.if_else(after_goes, "delete", entries["op"])
    changed = {
        "before": image(notices, pa.array(is_empty | ~(has_before | is_notice))),
        "after": image(rows["after"], pa.array(~has_after)),
        "op": pc.if_else(is_empty, "unchanged", op),
        "erased": pc.if_else(before_goes, True, entries["erased"]),
        "key": _without(entries["key"], is_empty),
        "source_key": _without(entries["source_key"], is_empty | is_notice),
        "fingerprint": _without(entries["fingerprint"], is_empty | is_touched),
    }
    return pa.table({name: changed.get(name, entries[name]) for name in entries.column_names})


def _without(values: pa.ChunkedArray, where: object) -> pa.ChunkedArray:
    return pc.if_else(where, pa.scalar(None, values.type), values)
