"""What each customer owes, kept up from the changes to invoices and payments alone."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import dagster as dg

from coexist_platform import Changes, StorageResource

_SCHEMA = """
CREATE TABLE IF NOT EXISTS progress (source PRIMARY KEY, sequence);
CREATE TABLE IF NOT EXISTS accounts (
    invoice_id PRIMARY KEY, customer_id, invoices DEFAULT 0, payments DEFAULT 0
);
CREATE VIEW IF NOT EXISTS open_balances AS
    SELECT customer_id, sum(invoices - payments) AS oere FROM accounts
    WHERE customer_id IS NOT NULL GROUP BY customer_id HAVING oere != 0;
"""


@dg.asset(deps=["invoices", "payments"], group_name="reports", kinds={"sqlite"})
def open_balances(
    context: dg.AssetExecutionContext, storage: StorageResource
) -> dg.MaterializeResult[Any]:
    """Invoiced less paid, for each customer, in øre."""
    path = Path(storage.project, ".coexist", "open_balances.sqlite")
    with closing(sqlite3.connect(path, timeout=600)) as books, books:
        books.executescript(f"{_SCHEMA} BEGIN IMMEDIATE;")
        progress, applied = dict(books.execute("SELECT * FROM progress")), 0
        for table in ("invoices", "payments"):
            changes = storage.changes(context, table, images=True, resync=table not in progress)
            applied += _apply(books, table, changes, progress.get(table, 0))
        [(customers,)] = books.execute("SELECT count(*) FROM open_balances")
    return dg.MaterializeResult(metadata={"changes": applied, "dagster/row_count": customers})


def _apply(books: sqlite3.Connection, table: str, changes: Changes, done: int) -> int:
    if changes.is_snapshot:
        books.execute(f"UPDATE accounts SET {table} = 0")
    # A run that is killed after saving gets its changes again, so their numbers are saved too.
    fresh = (c for c in _each(changes) if changes.is_snapshot or c["sequence"] > done)
    count = 0
    for change in fresh:
        count += 1
        for row, sign in ((change["before"], -1), (change["after"], 1)):
            if row:
                books.execute(
                    f"INSERT INTO accounts (invoice_id, customer_id, {table}) VALUES (?, ?, ?)"
                    f" ON CONFLICT (invoice_id) DO UPDATE SET {table} = {table} + excluded.{table},"
                    " customer_id = coalesce(excluded.customer_id, customer_id)",
                    (row["invoice_id"], row.get("customer_id"), sign * int(row["amount"] * 100)),
                )
    books.execute("REPLACE INTO progress VALUES (?, ?)", (table, changes.sequence))
    return count


def _each(changes: Changes) -> Iterator[dict[str, Any]]:
    for batch in changes.to_batches():
        yield from batch.to_pylist()


balances_schedule = dg.ScheduleDefinition(
    name="open_balances",
    target=open_balances,
    cron_schedule="* * * * *",
    default_status=dg.DefaultScheduleStatus.RUNNING,
)
