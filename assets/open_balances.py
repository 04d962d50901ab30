"""What each customer owes, kept up from the changes to invoices and payments alone."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import dagster as dg

from coexist_platform import Changes, StorageResource

_SCHEMA = """
CREATE TABLE IF NOT EXISTS progress (source PRIMARY KEY, sequence);
CREATE TABLE IF NOT EXISTS accounts (
    invoice_id PRIMARY KEY, customer_id, billed DEFAULT 0, paid DEFAULT 0
);
CREATE VIEW IF NOT EXISTS open_balances AS
    SELECT customer_id, sum(billed - paid) AS oere FROM accounts
    WHERE customer_id IS NOT NULL GROUP BY customer_id HAVING oere != 0;
"""
_START_OVER = {
    "invoices": "UPDATE accounts SET customer_id = NULL, billed = 0",
    "payments": "UPDATE accounts SET paid = 0",
}
# A payment can arrive before its invoice, and counts for nobody until that has come.
_POST = {
    "invoices": """
        INSERT INTO accounts VALUES (:invoice_id, :customer_id, :oere, 0) ON CONFLICT (invoice_id)
        DO UPDATE SET billed = billed + :oere, customer_id = iif(:sign > 0, :customer_id, NULL)
    """,
    "payments": """
        INSERT INTO accounts VALUES (:invoice_id, NULL, 0, :oere) ON CONFLICT (invoice_id)
        DO UPDATE SET paid = paid + :oere
    """,
}


@dg.asset(
    deps=["invoices", "payments"],
    group_name="reports",
    kinds={"sqlite"},
    automation_condition=dg.AutomationCondition.eager(),
)
def open_balances(
    context: dg.AssetExecutionContext, storage: StorageResource
) -> dg.MaterializeResult[Any]:
    """Invoiced less paid, for each customer, in øre."""
    path = Path(storage.project, ".coexist", "open_balances.sqlite")
    with closing(sqlite3.connect(path, timeout=600)) as books, books:
        books.executescript(f"{_SCHEMA} BEGIN IMMEDIATE;")
        progress, applied = dict(books.execute("SELECT * FROM progress")), 0
        for table in _POST:
            changes = storage.changes(context, table, images=True, resync=table not in progress)
            while (count := _apply(books, table, changes, progress.get(table, 0))) is None:
                changes = storage.changes(context, table, images=True, resync=True)
            applied += count
        [(customers,)] = books.execute("SELECT count(*) FROM open_balances")
    return dg.MaterializeResult(metadata={"changes": applied, "dagster/row_count": customers})


def _apply(books: sqlite3.Connection, table: str, changes: Changes, done: int) -> int | None:
    """None at an erased row, which comes without the amount to take back."""
    if changes.is_snapshot:
        books.execute(_START_OVER[table])
    count = 0
    for change in (row for batch in changes.to_batches() for row in batch.to_pylist()):
        # A run that is killed after saving gets its changes again, so their numbers are saved too.
        if changes.is_snapshot or change["sequence"] > done:
            if change["erased"]:
                return None
            count += 1
            for row, sign in ((change["before"], -1), (change["after"], 1)):
                if row:
                    entry = row | {"sign": sign, "oere": sign * int(row["amount"] * 100)}
                    books.execute(_POST[table], entry)
    books.execute("REPLACE INTO progress VALUES (?, ?)", (table, changes.sequence))
    return count


balances_sensor = dg.AutomationConditionSensorDefinition(
    "open_balances",
    target=[open_balances],
    description="Updates `open_balances` after `invoices` or `payments` has changed.",
    default_status=dg.DefaultSensorStatus.RUNNING,
)
