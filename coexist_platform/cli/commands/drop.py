"""drop."""

from dataclasses import asdict

from coexist_platform.cli.opening import project_context
from coexist_platform.cli.options import (
    HERE,
    AsJson,
    By,
    DryRun,
    Key,
    ProjectFolder,
    Reason,
    TableName,
    Yes,
)
from coexist_platform.cli.terminal import confirm, say, visible, write, write_json


def drop(
    table: TableName,
    project: ProjectFolder = HERE,
    by: By = "",
    reason: Reason = "",
    key: Key = "",
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Remove a table for good, with its journal, views and cursors."""
    from coexist_platform.core.signature import signed
    from coexist_platform.core.units import count, format_size
    from coexist_platform.project.approval import APPROVALS_FILE
    from coexist_platform.repair import drop as operation

    if not dry_run:
        signed(by, reason, key)
    with project_context(project) as ctx:
        plan = operation.plan_drop(ctx, table)
        rows = "its rows" if plan.rows is None else count(plan.rows, "row")
        lines = [f"{rows} and their history, {format_size(plan.stored_bytes)} in all"]
        lines += [f"its {engine} view" for engine in plan.views]
        lines += [f"the cursor of {consumer}" for consumer in plan.consumers]
        lines += [count(plan.dead_letters, "dead letter")] * bool(plan.dead_letters)
        for line in (f"Dropping {table} removes:", *(f"  {one}" for one in (*lines, "its file"))):
            say(line) if as_json else write(visible(line))
        if not dry_run:
            confirm(f"Drop {table} for good?", yes=yes)
            operation.drop(ctx, table, signed(by, reason, key))
    if as_json:
        write_json(asdict(plan) | {"done": not dry_run})
    elif not dry_run:
        write(f"Dropped {table}. Commit {APPROVALS_FILE}. Its Kafka topic is left as it is.")
