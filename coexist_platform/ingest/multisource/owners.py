"""Which source may write each value of a table, and the barriers at which that changes."""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.errors import StopReason, TableStopped, suggest
from coexist_platform.core.records import Record
from coexist_platform.ingest.reader import Batch
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.project.ownership import Handover, Offsets
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.journal.conflicts import EXISTENCE


def with_handovers(
    spec: TableSpec, checkpoint: Checkpoint, ledger: Ledger
) -> tuple[Checkpoint, Handover | None]:
    """With each handover whose barrier every source has reached, and the first that waits."""
    if not spec.has_several_sources:
        return checkpoint, None
    # A process that is new to the table starts with whoever has the rest of it.
    usual = checkpoint.usual_owner or spec.first_source
    owners, waiting = dict.fromkeys(spec.processes, usual) | checkpoint.owners, None
    for handover in ledger.decisions.all(Handover, after=checkpoint.handed_over_through):
        places = handover.barrier.get(spec.name, {})
        behind = (s for s in places if not places[s].is_reached_by(checkpoint.stream(s)))
        if any(s in spec.sources and s not in ledger.decisions.retired() for s in behind):
            waiting = handover
            break
        owners[handover.process] = handover.to
        checkpoint = checkpoint.but(handed_over_through=handover.number)
    return checkpoint.but(owners=owners, usual_owner=owners[spec.processes[0]]), waiting


def precedes_handover(
    spec: TableSpec, record: Record, checkpoint: Checkpoint, ledger: Ledger
) -> bool:
    """Whether the table has had other owners since this record was sent."""
    applied = (
        h for h in ledger.decisions.all(Handover) if h.number <= checkpoint.handed_over_through
    )
    places = (handover.barrier.get(spec.name, {}).get(spec.source_name) for handover in applied)
    return any(place and record.offset < place.ends.get(record.partition, 0) for place in places)


def before_barrier(batch: Batch, barrier: Offsets) -> Batch:
    """The rest wait until every source has come this far, so that all see the same owner."""
    changes, fetched = batch.changes, batch.fetched
    partitions = changes.numbers("partition").tolist()
    is_early = changes.numbers("offset") < [barrier.ends.get(p, 0) for p in partitions]
    ends = {p: min(end, barrier.ends.get(p, 0)) for p, end in fetched.ends.items()}
    # The offsets up to the barrier may hold only a transaction's marker.
    ends |= {p: barrier.ends.get(p, 0) for p in set(compress(partitions, ~is_early))}
    ends = {p: end for p, end in ends.items() if end > fetched.start.offsets.get(p, 0)}
    return Batch(replace(fetched, ends=ends), changes.where(is_early))


class Owners:
    def __init__(self, spec: TableSpec, checkpoint: Checkpoint) -> None:
        self._spec = spec
        self._checkpoint = checkpoint
        self._own_keys = {n: name for name, source in spec.sources.items() for n in source.own_key}
        self._parts = [
            (
                part.process,
                {self._name(name) for name in part.columns},
                {self._name(name): values for name, values in part.rows.items()},
            )
            for part in spec.parts
        ]

    @property
    def scope_columns(self) -> set[str]:
        return {name for _, _, rows in self._parts for name in rows}

    def require_columns(self) -> None:
        """Once every source has sent rows, a column in `parts` that none sends is a mistake."""
        spec, checkpoint = self._spec, self._checkpoint
        if all(checkpoint.stream(source).columns for source in spec.sources):
            for name in (name for part in spec.parts for name in (*part.columns, *part.rows)):
                if not checkpoint.column(name):
                    cause = f"`parts` names `{name}`, which is no column."
                    remedy = suggest(name, (column.name for column in checkpoint.columns))
                    raise TableStopped(StopReason.SCHEMA, spec.file, cause, remedy)

    def of_process(self, process: str) -> str:
        owner = self._checkpoint.owners.get(process, "")
        return owner if owner in self._spec.sources else self._spec.first_source

    def of_rows(self) -> set[str]:
        """The sources that may insert and delete at least some rows."""
        whole = (process for process, columns, _ in self._parts if not columns)
        return {self.of_process(process) for process in (self._spec.processes[0], *whole)}

    def process_of(self, column: str, text_of: Callable[[str], str | None]) -> str:
        """The first matching part decides. `text_of` gives the row's values."""
        for process, columns, rows in self._parts:
            has_column = not columns or column in columns
            if has_column and all(text_of(name) in values for name, values in rows.items()):
                return process
        return self._spec.processes[0]

    def of(self, column: str, text_of: Callable[[str], str | None]) -> str:
        """A column that its owner does not have is written by the first source that does."""
        if column in self._own_keys:
            return self._own_keys[column]
        owner, stream = self.of_process(self.process_of(column, text_of)), self._checkpoint.stream
        if column == EXISTENCE or not stream(owner).columns or column in stream(owner).columns:
            return owner
        return next((s for s in self._spec.sources if column in stream(s).columns), owner)

    def written_in_default(self, source: str) -> dict[str, list[str]]:
        """For each process, the columns that this source writes because the owner lacks them."""
        found: dict[str, list[str]] = {}
        for column in self._checkpoint.stream(source).columns:
            process = self.process_of(column, lambda _: None)
            is_key = self._checkpoint.column(column) in self._checkpoint.key_columns
            is_plain = not is_key and column not in self._own_keys
            if is_plain and self.of_process(process) != source == self.of(column, lambda _: None):
                found.setdefault(process, []).append(column)
        return found

    def _name(self, name: str) -> str:
        column = self._checkpoint.column(name)
        return column.name if column else name
