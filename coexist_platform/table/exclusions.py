"""Removes the values of a column that was stored before it was excluded.

The column stays, and is null, like one that its source has dropped.
"""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.project.approval import Approval
from coexist_platform.project.approvals_file import read_approvals, require_latest
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.connections import Sources
from coexist_platform.sources.debezium.schema_file import SchemaFile
from coexist_platform.table.hudi.writer import HudiWriter
from coexist_platform.table.journal.conflicts import conflict_rows, conflicts_in
from coexist_platform.table.journal.files import IMAGES, image
from coexist_platform.table.stored import StoredTable, Write, with_partition
from coexist_platform.table.views.publishing import publish_views
from coexist_platform.table.views.registration import register_if_possible


def excluded_columns(project: Project, spec: TableSpec, checkpoint: Checkpoint) -> list[str]:
    """The stored columns that a new `exclude` leaves with no source."""
    record = (a for a in read_approvals(project.root).all if isinstance(a, Approval))
    approvals = [approval for approval in record if approval.table == spec.name]

    def excludes(source: str, column: Column, names: Collection[str]) -> bool:
        mappings = (a.decisions["sources"].get(source, {}).get("columns", {}) for a in approvals)
        known_as = {column.source_name, *(n for m in mappings for n in m.get(column.name, ()))}
        return column.name not in spec.sources[source].columns and bool(known_as & set(names))

    def may_have_stored(source: str) -> set[str]:
        """The columns that this source excludes now, but once did not."""
        signed = (a.decisions["sources"] for a in approvals)
        earlier = [
            set(sources[source].get("exclude", ())) for sources in signed if source in sources
        ]
        names = set(spec.sources[source].exclude) - set(checkpoint.stream(source).excluded)
        return {name for name in names if any(name not in excluded for excluded in earlier)}

    def is_new(column: Column) -> bool:
        return any(excludes(name, column, may_have_stored(name)) for name in spec.sources)

    def is_fed(column: Column) -> bool:
        return any(
            column.name in stream.columns
            and not (name in spec.sources and excludes(name, column, spec.sources[name].exclude))
            for name, stream in checkpoint.streams.items()
        )

    # Key, partition, subject and legal hold columns are never cleared.
    partition = checkpoint.layout.partition_by
    placing = [*checkpoint.layout.key, *([partition.column] if partition else [])]
    placing += [name for stream in checkpoint.streams.values() for name in stream.source_key]
    placing += [name for rule in spec.personal_data for name in rule.telling]
    placing += [spec.legal_hold.column] if spec.legal_hold else []
    needed = list(map(checkpoint.column, placing))
    return [c.name for c in checkpoint.columns if c not in needed and is_new(c) and not is_fed(c)]


def has_new_exclusions(spec: TableSpec, checkpoint: Checkpoint) -> bool:
    return any(checkpoint.stream(n).lacks_exclusions(s.exclude) for n, s in spec.sources.items())


def apply_exclusions(store: StoredTable, sources: Sources) -> list[str]:
    """Returns the cleared columns. The checkpoint is written last, so a crash repeats the work."""
    project, spec = store.project, store.spec
    if not has_new_exclusions(spec, store.checkpoint()):
        return []
    with store.locked() as writer:
        require_latest(project, spec.name)
        if not has_new_exclusions(spec, old := store.checkpoint()):
            return []
        for source_stream in spec.streams:
            _clear_letters(source_stream, store.ledger, sources)
        names, new = excluded_columns(project, spec, old), old
        for name in old.streams.keys() & spec.sources.keys():
            new = new.with_stream(name, old.stream(name).but(excluded=spec.sources[name].exclude))
        if not names:
            store.commit(writer, Write.progress_only(new))
            return []
        clear_columns(store, writer, names, new)
    register_if_possible(store)
    return names


def clear_columns(
    store: StoredTable, writer: HudiWriter, names: Collection[str], new: Checkpoint
) -> None:
    """Removes their values from the table and from all its past. Commits `new` last."""
    old = store.checkpoint()
    store.journal.drop_after(old.sequence, writer.lease)
    clear_journal(store, names)
    store.conflicts.drop_others(old, writer.lease)
    if old.conflicts.open:
        conflicts = _conflicts_without(store.conflicts.read(old), old, names)
        cleared = store.commit(writer, replace(Write.progress_only(old), conflicts=conflicts))
        new = new.but(conflicts=cleared.conflicts)
    rows = (with_partition(nulled(piece, names), new) for piece in store.scan(old))
    store.rewrite(writer, rows, new := new.but(first_delete_ms=None))
    writer.match_indexes(store.spec, new)
    publish_views(store.table, store.spec)


def _clear_letters(spec: TableSpec, ledger: Ledger, sources: Sources) -> None:
    records = {}
    for letter in ledger.dead_letters.open_from(spec) if spec.source.exclude else ():
        decoder = sources.decoder(
            spec, SchemaFile(Path(letter.schemas)) if letter.schemas else None
        )
        records[letter.id] = decoder.without_excluded(letter.record)
    ledger.dead_letters.replace_values(records)


def clear_journal(store: StoredTable, names: Collection[str]) -> None:
    with store.tidying() as lease:
        for file in store.journal.all_files():
            parquet, columns = file.open()
            if any(column.name in names for column in columns):
                entries = parquet.read()
                for side in IMAGES:
                    rows = nulled(pa.Table.from_struct_array(entries[side]), names)
                    place = entries.schema.get_field_index(side)
                    entries = entries.set_column(place, side, image(rows, entries[side].is_null()))
                store.journal.save(entries, columns, lease)
        for past in store.history.all_files():
            parquet, columns = past.open()
            if any(column.name in names for column in columns):
                store.history.save(past.path, nulled(parquet.read(), names), columns, lease)


def _conflicts_without(
    stored: pa.Table, checkpoint: Checkpoint, names: Collection[str]
) -> pa.Table:
    conflicts = list(conflicts_in(stored))
    for conflict in conflicts:
        conflict.columns = [name for name in conflict.columns if name not in names]
    rows = nulled(stored, names).select([column.name for column in checkpoint.columns])
    return conflict_rows([conflict for conflict in conflicts if conflict.columns], rows)


def nulled(rows: pa.Table, names: Collection[str]) -> pa.Table:
    arrays = [pa.nulls(len(rows), f.type) if f.name in names else rows[f.name] for f in rows.schema]
    return pa.Table.from_arrays(arrays, schema=rows.schema)
