"""Whether a source sends the whole old row with an update, as a shared table needs."""

from coexist_platform.debezium.events import Op
from coexist_platform.ingest.workbench import Workbench
from coexist_platform.model.table_spec import TableSpec
from coexist_platform.reconciling.source_rows import database_for, source_table

_RECORDS_LOOKED_AT = 1000


def logs_whole_rows(bench: Workbench, spec: TableSpec) -> bool | None:
    """By its database, or else by its topic's last update. None if neither tells."""
    if (
        database_for(bench, spec.source_name)
        and (told := source_table(bench, spec).logs_whole_rows()) is not None
    ):
        return told
    cluster, decoder = bench.sources.cluster(spec.source_name), bench.sources.decoder(spec)
    if (extent := cluster.extent(spec.source.topic)) is None:
        return None
    recent = {p: max(extent.starts[p], end - _RECORDS_LOOKED_AT) for p, end in extent.ends.items()}
    events = map(decoder.decode, reversed(cluster.read(extent, recent, max_bytes=10**7)[0]))
    return next(
        (event.before is not None for event in events if event.op in (Op.UPDATE, Op.UPSERT)), None
    )
