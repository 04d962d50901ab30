"""Detects whether a source sends full before images, which a multi-source table needs."""

from coexist_platform.context import Context
from coexist_platform.migration.reconciliation.source_rows import source_table
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import Op
from coexist_platform.sources.debezium.events import events_of

_RECORDS_LOOKED_AT = 1000


def logs_whole_rows(ctx: Context, spec: TableSpec) -> bool | None:
    """Ask the database, or else inspect the topic's last update. None if neither can tell."""
    if spec.source.root:
        return True  # The old row comes from the inputs' journals.
    if (
        ctx.sources.database(spec.source_name)
        and (told := source_table(ctx, spec).logs_whole_rows()) is not None
    ):
        return told
    cluster, decoder = ctx.sources.cluster(spec.source_name), ctx.sources.decoder(spec)
    if (extent := cluster.extent(spec.source.topic)) is None:
        return None
    recent = {p: max(extent.starts[p], end - _RECORDS_LOOKED_AT) for p, end in extent.ends.items()}
    events = reversed(events_of(decoder.decode(cluster.read(extent, recent, max_bytes=10**7)[0])))
    return next(
        (event.before is not None for event in events if event.op in (Op.UPDATE, Op.UPSERT)), None
    )
