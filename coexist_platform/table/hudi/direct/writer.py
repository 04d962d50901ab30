"""Makes a commit: announces its instant, writes its files, and then completes it.

Each file is synced and renamed into place through the writing lock's lease, so a commit that is
visible is also whole and durable.
"""

import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.io.failpoints import failpoint
from coexist_platform.io.leases import FolderLease, Lease
from coexist_platform.io.locations import Location, is_there
from coexist_platform.io.threads import side_by_side
from coexist_platform.table.hudi.buckets import Bucket
from coexist_platform.table.hudi.columns import as_written, written_schema
from coexist_platform.table.hudi.commits import LOG_MERGE
from coexist_platform.table.hudi.direct.files import FileEncoder
from coexist_platform.table.hudi.direct.metadata import (
    WrittenFile,
    avro_schema,
    commit_metadata,
    partition_properties,
    table_properties,
)
from coexist_platform.table.hudi.direct.shuffle import shuffling, split
from coexist_platform.table.hudi.file_groups import (
    PARTITION_METADATA,
    DataFile,
    GroupId,
    Slice,
    data_files,
    dated_token,
)
from coexist_platform.table.hudi.options import CHECKPOINT_KEY, PREVIOUS_KEY
from coexist_platform.table.hudi.timeline import (
    active_instants,
    archived_instants,
    next_time,
    properties_path,
    timeline_folder,
)

_STATES = ("requested", "inflight")


class LogMerge(NamedTuple):
    """The files of one slice."""

    base: DataFile
    kept: Sequence[DataFile]
    merged: Sequence[DataFile]
    """Its newest logs, which become one."""


@dataclass(frozen=True)
class DirectWriter:
    table: str
    path: Location
    lease: Lease
    spills: Path

    def load(self, pieces: Iterator[tuple[pa.Table, Checkpoint]]) -> None:
        """Creates the table. Its one commit stores the last piece's checkpoint."""
        rows, checkpoint = next(pieces)
        schema = written_schema(checkpoint)
        with shuffling(self.spills, checkpoint.layout.index.buckets) as shuffle:
            shuffle.add(as_written(rows, schema))
            for rows, checkpoint in pieces:  # noqa: B007
                shuffle.add(as_written(rows, schema))
            failpoint("write.staged")
            properties = table_properties(self.table, checkpoint.layout)
            self.lease.write(properties_path(self.path), properties)
            encoder = self._begin(checkpoint)
            files = [self._new_group(encoder, bucket, its) for bucket, its in shuffle.buckets()]
        self._complete(encoder, files, "bulk_insert", _as_metadata(checkpoint))

    def upsert(
        self,
        rows: pa.Table,
        deleted: pa.Table,
        checkpoint: Checkpoint,
        groups: Mapping[Bucket, GroupId],
        previous: str,
    ) -> None:
        """`groups` are the table's file groups as of the `previous` commit."""
        schema, count = written_schema(checkpoint), checkpoint.layout.index.buckets
        upserts, deletes = split(as_written(rows, schema), count), split(deleted, count)
        failpoint("write.staged")
        self._roll_back_unfinished()
        encoder, files, nothing = self._begin(checkpoint), [], schema.empty_table()
        for bucket in sorted(upserts.keys() | deletes.keys()):
            its_rows, its_deletes = upserts.get(bucket, nothing), deletes.get(bucket, nothing)
            if group := groups.get(bucket):
                path, log = encoder.log_path(group), encoder.log(group, its_rows, its_deletes)
                self.lease.write(self.path / path, log)
                files.append(WrittenFile(path, len(log), len(its_rows), len(its_deletes)))
            elif len(its_rows):
                files.append(self._new_group(encoder, bucket, [its_rows]))
        self._complete(
            encoder, files, "upsert", _as_metadata(checkpoint) | {PREVIOUS_KEY: previous}
        )

    def merge_logs(self, merges: Iterable[LogMerge], checkpoint: Checkpoint) -> int:
        """Starts a new slice of each file group, and returns the bytes written.

        Readers open every log of a slice, so only a new slice is rid of the small ones. Its base
        file and larger logs are hard links. The old slice serves time travel until it is cleaned.
        """
        self._roll_back_unfinished()
        encoder, files = self._begin(checkpoint), []
        for base, kept, merged in merges:
            files.append(self._link(base, encoder.base_path(base.group, dated_token(base.since))))
            for version, log in enumerate(kept, 1):
                path = encoder.log_path(base.group, dated_token(log.since), version)
                files.append(self._link(log, path)._replace(version=version))
            content = encoder.merged_log(base.group, [log.path for log in merged])
            token, version = dated_token(min(log.since for log in merged)), len(kept) + 1
            path = encoder.log_path(base.group, token, version)
            self.lease.write(self.path / path, content)
            files.append(WrittenFile(path, len(content), 0, version=version))
        self._complete(encoder, files, LOG_MERGE, {})
        return sum(file.size for file in files if not file.link_to)

    def rewrite(self, slices: Sequence[Slice], checkpoint: Checkpoint) -> tuple[str, int]:
        """Starts a new slice of each file group, with its logs merged into its base file."""

        def rewritten(slice_: Slice) -> WrittenFile:
            base, *logs = slice_.files
            with self.lease.writing(self.path / (path := encoder.base_path(base.group))) as out:
                count = encoder.write_merged(out, base.group, base.path, [log.path for log in logs])
                return WrittenFile(path, out.tell(), count)

        self._roll_back_unfinished()
        encoder = self._begin(checkpoint)
        self._complete(encoder, files := side_by_side(rewritten, slices), LOG_MERGE, {})
        return encoder.instant, sum(file.size for file in files)

    def _link(self, file: DataFile, path: str) -> WrittenFile:
        assert isinstance(self.lease, FolderLease)
        self.lease.link(file.path, self.path / path)
        return WrittenFile(path, file.size, 0, link_to=file.instant)

    def _begin(self, checkpoint: Checkpoint) -> FileEncoder:
        """The instant is durable before its files are, so that no file goes unexplained."""
        instant = next_time(active_instants(self.path))
        for state in _STATES:
            self.lease.write(self._state_path(instant, state), b"")
        failpoint("write.announced")
        return FileEncoder(self.table, instant, written_schema(checkpoint))

    def _new_group(
        self, encoder: FileEncoder, bucket: Bucket, pieces: Iterable[pa.Table]
    ) -> WrittenFile:
        """It starts with a base file, since hudi-rs misreads a group of archived logs alone."""
        partition, number = bucket
        if not is_there(described := self.path / partition / PARTITION_METADATA):
            self.lease.write(described, partition_properties(partition, encoder.instant))
        group = GroupId(partition, f"{number:08d}{str(uuid.uuid4())[8:]}-0")
        with self.lease.writing(self.path / (path := encoder.base_path(group))) as out:
            count = encoder.write_base(out, group, pieces)
            return WrittenFile(path, out.tell(), count)

    def _complete(
        self,
        encoder: FileEncoder,
        files: Sequence[WrittenFile],
        operation: str,
        more: Mapping[str, str],
    ) -> None:
        failpoint("write.returned")
        extra = {"schema": avro_schema(self.table, encoder.schema), **more}
        content = commit_metadata(encoder.instant, files, operation, extra)
        # Hudi assigns a log to a file slice by this time. No compaction can be planned between
        # here and the write, since planning takes the writing lock too.
        completed = next_time(active_instants(self.path))
        name = f"{encoder.instant}_{completed}.deltacommit"
        self.lease.write(timeline_folder(self.path) / name, content)

    def _roll_back_unfinished(self) -> None:
        """Under the writing lock they have failed. Their files go first, and then their states."""
        active = active_instants(self.path)
        if failed := {i.time for i in active if i.action == "deltacommit" and not i.completed}:
            # A listing that archiving overtakes can show a commit's first states and not its last.
            failed -= {i.time for i in archived_instants(self.path, min(failed), metadata=False)}
            self.lease.remove(file.path for file in data_files(self.path) if file.instant in failed)
            for state in reversed(_STATES):
                self.lease.remove(self._state_path(instant, state) for instant in failed)

    def _state_path(self, instant: str, state: str) -> Location:
        return timeline_folder(self.path) / f"{instant}.deltacommit.{state}"


def _as_metadata(checkpoint: Checkpoint) -> dict[str, str]:
    return {CHECKPOINT_KEY: checkpoint.model_dump_json()}
