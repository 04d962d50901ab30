"""A join's inputs as one topic: each is a partition, and its journal's sequence is the offset."""

import hashlib
from collections.abc import Sequence

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.records import TopicExtent
from coexist_platform.project.table_spec import TableSpec


def has_rows_yet(checkpoint: Checkpoint) -> bool:
    """Until a row has come, a table's columns are not known."""
    return any(stream.columns for stream in checkpoint.streams.values())


def join_extent(spec: TableSpec, inputs: Sequence[Checkpoint]) -> TopicExtent | None:
    """None while the root has had no row. Its id changes when every row has to be made anew."""
    if not has_rows_yet(inputs[0]):
        return None
    # Neither a rebuild under another key nor an exclusion is in a journal.
    rewrites = [
        (
            len(one.eras),
            sorted(
                name for s in one.streams.values() for name in (*s.excluded, *s.excluded_in_inputs)
            ),
        )
        for one in inputs
    ]
    definition = spec.source.as_read.model_dump_json(exclude_defaults=True)
    digest = hashlib.sha256(f"{definition}{rewrites}".encode()).hexdigest()[:16]
    ends = {number: one.sequence for number, one in enumerate(inputs)}
    return TopicExtent(spec.source.feed_name, digest, dict.fromkeys(ends, 0), ends)
