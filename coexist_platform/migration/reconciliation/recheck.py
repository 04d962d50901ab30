"""Rereads rows that differed, to tell lasting differences from changes still in flight."""

import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.arrow import stored_schema
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.errors import CoexistError
from coexist_platform.core.names import KEY
from coexist_platform.core.records import TopicExtent
from coexist_platform.ingest.catch_up import catch_up
from coexist_platform.ingest.multisource.cells import Cells
from coexist_platform.migration.reconciliation.scope import Scope
from coexist_platform.migration.reconciliation.source_rows import SourceRows
from coexist_platform.project.table_spec import TableSpec

_STILL_LOOKS, _MOST_LOOKS = 3, 6
_WAIT_FOR_INGEST = 60
Kind = Literal["agrees", "missing", "extra", "different", "unsettled"]


@dataclass(frozen=True)
class Suspect:
    key: str
    kind: Kind
    source: pa.Table | None
    register: pa.Table | None
    """`source` and `register` are each one row, or None if that side lacks it."""
    columns: Sequence[str] = ()
    sequence: int = 0
    """The table's journal sequence, taken before the register's row was read."""
    symptoms: frozenset[tuple[str, Hashable]] = frozenset()
    """Each differing column with both values. One can persist while other columns change."""


@dataclass(frozen=True)
class Recheck:
    ctx: Context
    spec: TableSpec
    checkpoint: Checkpoint
    source: SourceRows
    scope: Scope
    settle: float

    def judge(self, suspects: pa.Table) -> list[Suspect]:
        """A row is wrong if the same difference persists over three reads and `settle` seconds."""
        judged: list[Suspect] = []
        last: dict[str, tuple[Suspect, Counter[tuple[str, Hashable]]]] = {}
        for look in range(_MOST_LOOKS):
            keys = pc.unique(suspects[KEY])
            theirs = self._among(keys, (piece.rows for piece in self.source.pieces(suspects)))
            time.sleep(self.settle / (_STILL_LOOKS - 1) if look else 0)
            self._await_ingest()
            sequence = self.ctx.store(self.spec).checkpoint().sequence
            ours = self._among(keys, self.ctx.store(self.spec).find(keys, self.checkpoint))
            looks, last = last, {}
            for suspect in self._compared(keys.to_pylist(), theirs, ours, sequence):
                before = looks[suspect.key][1] if suspect.key in looks else Counter()
                times = Counter({symptom: before[symptom] + 1 for symptom in suspect.symptoms})
                lasting = {name for (name, _), seen in times.items() if seen == _STILL_LOOKS}
                if suspect.kind == "agrees" or lasting:
                    judged.append(
                        replace(suspect, columns=[n for n in suspect.columns if n in lasting])
                    )
                else:
                    last[suspect.key] = suspect, times
            if not last:
                break
            suspects = suspects.filter(pc.is_in(suspects[KEY], pa.array(list(last), pa.string())))
        return judged + [
            Suspect(key, "unsettled", s.source, s.source) for key, (s, _) in last.items()
        ]

    def _among(self, keys: pa.Array, pieces: Iterable[pa.Table]) -> pa.Table:
        schema = stored_schema(self.checkpoint.columns).append(pa.field(KEY, pa.string()))
        found = (rows.filter(pc.is_in(rows[KEY], keys)).select(schema.names) for rows in pieces)
        return pa.concat_tables([schema.empty_table(), *found])

    def _compared(
        self, keys: Sequence[str], theirs: pa.Table, ours: pa.Table, sequence: int
    ) -> Iterable[Suspect]:
        rows = pa.concat_tables([theirs, ours])
        cells, names = Cells(rows, self.checkpoint.columns), [c.name for c in self.scope.columns]
        in_source = defaultdict(list)
        for number, key in enumerate(theirs[KEY].to_pylist()):
            in_source[key].append(number)
        in_register = {key: len(theirs) + n for n, key in enumerate(ours[KEY].to_pylist())}
        for key in keys:
            register, versions = in_register.get(key), in_source[key]
            present = [n for n in (register, *versions) if n is not None]
            covered = self.scope.covered(cells, present[0]) if present else ()
            compared = [name for name in names if name in covered]
            # A source may have two rows with one key, and either can be the wrong one.
            differences = ((cells.differing(n, present[0], compared), n) for n in versions)
            columns, source = max(differences, default=([], None))
            kind: Kind = (
                "missing" if register is None else "extra" if source is None else "different"
            )
            yield Suspect(
                key,
                "agrees" if not covered or (kind == "different" and not columns) else kind,
                None if source is None else rows.slice(source, 1),
                None if register is None else rows.slice(register, 1),
                columns,
                sequence,
                frozenset((name, tuple(cells.value(n, name) for n in present)) for name in columns)
                or frozenset([("", kind)]),
            )

    def _await_ingest(self) -> None:
        """Wait until the table reaches Kafka's current end, ingesting here if no run does so."""
        for level in self.ctx.with_inputs(self.ctx.active_streams([self.spec])):
            self._await(level)

    def _await(self, streams: Sequence[TableSpec]) -> None:
        ctx, deadline = self.ctx, time.monotonic() + _WAIT_FOR_INGEST
        seen = ctx.look(streams)

        def behind() -> list[str]:
            return [
                one.name
                for one in streams
                if isinstance(extent := seen[one.stream_name], TopicExtent)
                and not ctx.store(one).checkpoint().stream(one.source_name).has_passed(extent)
            ]

        while any(map(ctx.is_draining, behind())) and time.monotonic() < deadline:
            time.sleep(0.2)
        if late := behind():
            list(catch_up(ctx, ctx.project.select(late)))
        if late := behind():
            cause = (
                "It is not catching up with Kafka, so a change in flight would look like a fault."
            )
            raise CoexistError(f"Table {late[0]}", cause, "See `coexist status`.")
