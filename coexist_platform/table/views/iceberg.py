"""Iceberg metadata in the table's folder, laid out so that no catalog is needed to find it.

It holds no statistics, and so no row values.
"""

from pathlib import Path

import pyarrow as pa
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.table import CommitTableResponse, Table, TableProperties
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil, new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import TableRequirement, TableUpdate, update_table_metadata
from pyiceberg.typedef import Record

from coexist_platform.io.atomic import replacing
from coexist_platform.io.durability import sync
from coexist_platform.io.locations import Location, matching, open_parquet
from coexist_platform.table.hudi.columns import BOOKKEEPING
from coexist_platform.table.views.listing import COMMIT_PROPERTY, Listing


class _Unsaved(NoopCatalog):
    """An in-memory catalog, so that all updates are published as one new version."""

    def commit_table(
        self,
        table: Table,
        requirements: tuple[TableRequirement, ...],
        updates: tuple[TableUpdate, ...],
    ) -> CommitTableResponse:
        metadata = update_table_metadata(table.metadata, updates)
        return CommitTableResponse(metadata=metadata, **{"metadata-location": ""})


def read(table: Location) -> Listing | None:
    if (metadata := _load(table)) is None:
        return None
    view = _open(table, metadata)
    columns = tuple(field.name for field in view.schema().fields)
    return Listing(frozenset(_data_files(view)), columns, view.properties.get(COMMIT_PROPERTY, ""))


def write(table: Location, listing: Listing, schema: pa.Schema) -> None:
    files = listing.files
    view = _open(table, _load(table) or _new_metadata(table, schema))
    old_files, in_use = _data_files(view), _manifests(view)
    with view.transaction() as transaction:
        # An engine that honours `gc.enabled` then refuses to delete files, which are Hudi's.
        transaction.set_properties({COMMIT_PROPERTY: listing.commit, "gc.enabled": "false"})
        with transaction.update_schema() as update:
            update.union_by_name(schema)
        with transaction.update_snapshot().overwrite() as snapshot:
            for name in old_files.keys() - files:
                snapshot.delete_data_file(old_files[name])
            for name in sorted(files - old_files.keys()):
                snapshot.append_data_file(_data_file(table / name))
    # Cleaning spares only the current snapshot's files.
    older = [s.snapshot_id for s in view.snapshots() if s != view.current_snapshot()]
    if older:
        view.maintenance.expire_snapshots().by_ids(older).commit()
    _save(table, _version(table) + 1, view.metadata, in_use | _manifests(view))


def current_version(table: Location) -> tuple[str, TableMetadata] | None:
    """With the address of its file."""
    version = _version(table)
    path = location_of(_folder(table) / f"v{version}.metadata.json")
    return (path, metadata) if (metadata := _load(table, version)) else None


def access_to(table: Location) -> dict[str, str]:
    return {} if isinstance(table, Path) else table.bucket.iceberg_properties()


def _folder(table: Location) -> Location:
    return table / "metadata"


def _version(table: Location) -> int:
    hint = _folder(table) / "version-hint.text"
    return int(hint.read_text()) if hint.exists() else 0


def _load(table: Location, version: int | None = None) -> TableMetadata | None:
    """Iceberg's paths are absolute, so a table that was moved or copied has no view of its own."""
    if not (version := version or _version(table)):
        return None
    text = (_folder(table) / f"v{version}.metadata.json").read_bytes().decode()
    metadata = TableMetadataUtil.parse_raw(text)
    return metadata if metadata.location == location_of(table) else None


def location_of(path: Location) -> str:
    """Trino needs a scheme, but an unescaped file:// URI would be cut off at ? or #."""
    is_local = isinstance(path, Path)
    return str(path) if not is_local or {"?", "#"} & set(str(path)) else f"file://{path}"


def _new_metadata(table: Location, schema: pa.Schema) -> TableMetadata:
    """Hudi's files have no field ids, so every column in them is mapped by name.

    The bookkeeping columns are then dropped, which hides them and leaves them mapped.
    """
    stored = Catalog._convert_schema_if_needed(pa.schema([*schema, *BOOKKEEPING]))
    layout = UNPARTITIONED_PARTITION_SPEC, UNSORTED_SORT_ORDER
    view = _open(table, new_table_metadata(stored, *layout, location_of(table), {}))
    mapping = view.schema().name_mapping.model_dump_json()
    with view.transaction() as transaction:
        transaction.set_properties({TableProperties.DEFAULT_NAME_MAPPING: mapping})
        with transaction.update_schema() as update:
            for name in BOOKKEEPING.names:
                update.delete_column(name)
    return view.metadata


def _open(table: Location, metadata: TableMetadata) -> Table:
    access = access_to(table)
    return Table(("view",), metadata, "", PyArrowFileIO(access), _Unsaved("view", **access))


def _data_files(view: Table) -> dict[str, DataFile]:
    files = (task.file for task in view.scan().plan_files())
    return {file.file_path.removeprefix(f"{view.location()}/"): file for file in files}


def _manifests(view: Table) -> set[str]:
    if (snapshot := view.current_snapshot()) is None:
        return set()
    paths = [snapshot.manifest_list, *(m.manifest_path for m in snapshot.manifests(view.io))]
    return {Path(path).name for path in paths}


def _data_file(path: Location) -> DataFile:
    file = DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=location_of(path),
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=open_parquet(path).metadata.num_rows,
        file_size_in_bytes=path.stat().st_size,
    )
    file.spec_id = UNPARTITIONED_PARTITION_SPEC.spec_id
    return file


def _save(table: Location, version: int, metadata: TableMetadata, manifests: set[str]) -> None:
    """Keeps the previous version, for readers that have just looked it up."""
    folder = _folder(table)
    if isinstance(folder, Path):
        sync(folder / name for name in manifests)
    contents = {f"v{version}.metadata.json": metadata.model_dump_json()}
    contents["version-hint.text"] = str(version)
    for name, text in contents.items():
        with replacing(folder / name, folder / ".draft") as out:
            out.write(text.encode())
    for path in matching(folder, "*"):
        if path.name not in {*contents, *manifests, f"v{version - 1}.metadata.json"}:
            path.unlink()
