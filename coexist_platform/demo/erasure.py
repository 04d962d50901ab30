"""The demo's erasure: one customer is erased from the register, though the ERP keeps their rows."""

from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Thread
from typing import Any

import psycopg
import pyarrow as pa
from psycopg import sql

from coexist_platform.core.errors import describe
from coexist_platform.demo.wholesaler import Wholesaler
from coexist_platform.erasure.receipts import receipt_path
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.monitoring.status import TableStatus
from coexist_platform.privacy.rules import id_scope
from coexist_platform.project.project import Project
from coexist_platform.register import Register

_SUBJECT = "customer"


class DemoErasure:
    def __init__(
        self,
        project: Project,
        connect: Callable[[], psycopg.Connection[Any]],
        say: Callable[[str], None],
    ) -> None:
        self._project = project
        self._connect = connect
        self._say = say
        # Erasure is crash-safe, so the demo does not wait for this thread when it stops.
        self._thread = Thread(target=self._erase, name="erasure", daemon=True)
        self.page: Path | None = None
        self.is_over = False

    def tend(self, statuses: Sequence[TableStatus]) -> None:
        """Start the erasure once every table has rows."""
        if self._thread.ident is None and statuses and all(status.rows for status in statuses):
            self._thread.start()

    def _erase(self) -> None:
        try:
            if not Ledger(self._project).erasures.last_id():
                self._say("A customer asks to be erased. The law holds their invoices.")
                with self._connect() as erp:
                    customer = Wholesaler(erp).close_an_account()
                Register(self._project.root).erase(_SUBJECT, customer, by="demo", now=True)
            self.page = receipt_path(self._project, 1, ".html")
            self._say(f"The erasure's receipt: {self.page.as_uri()}")
        except Exception as error:
            self._say(f"The erasure failed. {describe(error)}")
        self.is_over = True


def erased_rows(project: Project, erp: psycopg.Connection[Any]) -> dict[str, sql.Composable]:
    """For each of the ERP's tables, a condition for the rows that the register should lack."""
    ids = [str(number) for (number,) in erp.execute("SELECT customer_id FROM customers")]
    listed = Ledger(project).suppressions.whole().find(id_scope(_SUBJECT, [True]), pa.array(ids))
    theirs = sql.SQL("customer_id = ANY({}::int[])").format([int(ids[n]) for n in listed])
    lines = sql.SQL("order_id IN (SELECT order_id FROM orders WHERE {})").format(theirs)
    return {"customers": theirs, "orders": theirs, "order_lines": lines}
