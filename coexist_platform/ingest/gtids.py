"""MySQL's and MariaDB's global transaction ids, which outlast a failover as positions do not."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.masks import Numbers
from coexist_platform.ingest.batch import Change
from coexist_platform.sources.debezium.changes import ChangeBatch

# MySQL's is `SERVER[:TAG]:NUMBER`, and MariaDB's `DOMAIN-SERVER-NUMBER`.
_GTID = r"^(?:(?P<server>.+):|(?P<domain>[0-9]+)-[0-9]+-)(?P<number>[0-9]{1,18})$"


def gtid_of(change: Change) -> tuple[str, int] | None:
    """What numbers the change's transaction, and its number."""
    if change.group.info.is_binlog and (match := re.match(_GTID, change.transaction or "")):
        return match["server"] or match["domain"], int(match["number"])
    return None


def gtids_of(changes: ChangeBatch) -> tuple[pa.Array, Numbers]:
    """The same for each change; null and 0 where it has none."""
    is_binlog = changes.whose_group(lambda group: group.info.is_binlog)
    if not is_binlog.any():
        return pa.nulls(len(changes), pa.string()), np.zeros(len(changes), np.int64)
    parts = pc.extract_regex(pc.if_else(is_binlog, changes["transaction"], None), _GTID)
    server, domain, number = parts.flatten()
    numbers = np.asarray(number.cast(pa.int64()).fill_null(0), np.int64)
    return pc.binary_join_element_wise(server, domain, ""), numbers


def in_same_file(position: str | None, other: str | None) -> bool:
    """A transaction never spans two files of one server's binlog."""
    return (position or "").rpartition(":")[0] == (other or "").rpartition(":")[0]
