"""Shows the commits that no ingest run reports, such as an erasure's or a command's."""

import time
from collections.abc import Sequence
from contextlib import suppress

import dagster as dg

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError
from coexist_platform.defs.metadata import data_version, materialization
from coexist_platform.defs.register import RegisterResource
from coexist_platform.defs.shown_checks import latest_materializations

# By then an ingest run would have reported a commit of its own.
_LEFT_TO_THE_RUN = 600


def report_commits(
    instance: dg.DagsterInstance,
    register: RegisterResource,
    ctx: Context,
    tables: Sequence[str],
    *,
    at_once: bool = False,
) -> list[str]:
    """Returns the tables that it has reported, each of whose checks then has to be."""
    latest, reported = latest_materializations(instance, map(register.key, tables)), []
    patience = _LEFT_TO_THE_RUN if not at_once and ctx.is_draining() else 0
    for table in tables:
        record = latest.get(register.key(table))
        shown = record.asset_materialization if record else None
        with suppress(CoexistError, OSError):  # The checks say what is wrong.
            commit = ctx.store(ctx.project.table(table)).table.last_commit()
            if not commit or abs(time.time() - commit.completed.timestamp()) < patience:
                continue
            is_shown = shown and data_version(shown) == str(commit.checkpoint.sequence)
            if not is_shown and (made := materialization(register, ctx, table, {})):
                instance.report_runless_asset_event(made)
                reported.append(table)
    return reported
