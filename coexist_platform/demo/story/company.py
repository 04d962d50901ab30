"""Simulates a company that works in its ERP and its CRM, and tracks the rows to expect.

It writes each change to one system only: the one that owns it.
"""

import random
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from itertools import count
from threading import RLock
from typing import Any

import psycopg
from psycopg import sql

Row = dict[str, Any]
KEYS = {"customers": "customer_id", "orders": "order_id"}
_IN_CRM = {
    "customers": ("accounts", "account_id", "erp_no"),
    "orders": ("sales", "sale_id", "order_no"),
}
_CRM_NAMES = {"name": "title", "phone": "telephone", "email": "mail", "address": "street"}
_CRM_NAMES |= {"customer_id": "account_id", "status": "stage", "amount": "total"}
_CRM_CODES = {"NO": 47, "SE": 46, "open": "O", "picked": "P", "shipped": "S"}
_INVOICE = """
    INSERT INTO invoices (customer_id, issued_on, sent_to)
    SELECT customer_id, current_date, address FROM customers WHERE customer_id = %s
    RETURNING sent_to
"""


class NotThereYet(Exception):
    """A row has yet to reach the system in which somebody wants it."""


class Company:
    def __init__(self, databases: Mapping[str, psycopg.Connection[Any]], seed: int) -> None:
        self.truth: dict[str, dict[int, Row]] = {"customers": {}, "orders": {}}
        """A row that is born in the CRM is under its id there, negated, until it has a number."""
        self.still = RLock()
        """Acquire this to pause the simulated writes."""
        self.owners = dict.fromkeys(("customer-master", "contact", "sales"), "erp")
        self._databases = databases
        self._random = random.Random(seed)
        self._numbers = count(1)

    def open_books(self) -> None:
        for work, times in ((self.add_customer, 20), (self._take_order, 60)):
            for _ in range(times):
                work()

    def work(self) -> None:
        jobs: dict[Callable[[], object], int] = {self._take_order: 4, self._advance_order: 4}
        jobs |= {self._cancel_order: 1, self._change_contact: 3, self._rename: 1}
        jobs |= {self.add_customer: 1}
        with self.still, suppress(NotThereYet):
            self.learn_numbers()
            self._random.choices(list(jobs), list(jobs.values()))[0]()

    def learn_numbers(self) -> None:
        """Looks in the CRM for the numbers that its new rows have been given."""
        for table, rows in self.truth.items():
            for old in [key for key in rows if key < 0]:
                if number := self.number_of(table, old):
                    rows[number] = rows.pop(old)
                    for row in (row for its in self.truth.values() for row in its.values()):
                        row |= {KEYS[table]: number} if row.get(KEYS[table]) == old else {}

    def number_of(self, table: str, key: int) -> int | None:
        name, own, number = map(sql.Identifier, _IN_CRM[table])
        query = sql.SQL("SELECT {}::int FROM {} WHERE {} = %s").format(number, name, own)
        found: int | None = self._value("crm", query, -key)
        return found

    def add_customer(self) -> int:
        row = {"name": self._name(), "country": self._random.choice(["NO", "SE"])}
        return self._insert("customer-master", "customers", row | self._contact())

    def move(self, customer: int, address: str) -> None:
        self._update("contact", "customers", customer, {"address": address})

    def invoice(self, customer: int) -> str:
        """Returns the address that the ERP prints on it."""
        return str(self._value("erp", sql.SQL(_INVOICE), customer))

    def stray_write(self, customer: int, phone: str) -> None:
        with self.still:
            self._write("erp", "customers", customer, {"phone": phone})

    def forget(self, customer: int) -> None:
        """Drop an erased customer from the expected rows. Both databases keep their rows."""
        with self.still:
            del self.truth["customers"][customer]
            orders = self.truth["orders"].items()
            self.truth["orders"] = {k: row for k, row in orders if row["customer_id"] != customer}

    def _rename(self) -> None:
        self._update("customer-master", "customers", self._any("customers"), {"name": self._name()})

    def _change_contact(self) -> None:
        self._update("contact", "customers", self._any("customers"), self._contact())

    def _take_order(self) -> None:
        row: Row = {"customer_id": self._any("customers"), "status": "open"}
        row["amount"] = Decimal(self._random.randint(100, 10**6)) / 100
        row["currency"] = self._random.choice(["NOK", "SEK"])
        self._insert("sales", "orders", row | {"ordered_on": datetime.now(UTC).date()})

    def _advance_order(self) -> None:
        key = self._any("orders")
        status = "picked" if self.truth["orders"][key]["status"] == "open" else "shipped"
        self._update("sales", "orders", key, {"status": status})

    def _cancel_order(self) -> None:
        system, key = self.owners["sales"], self._any("orders")
        statement = sql.SQL("DELETE FROM {} WHERE {} = %s").format(*_place(system, "orders"))
        self._databases[system].execute(statement, [self._key_in(system, "orders", key)])
        del self.truth["orders"][key]

    def _insert(self, process: str, table: str, row: Row) -> int:
        theirs = self._in_terms_of(system := self.owners[process], row)
        name, key_column = _place(system, table)
        statement = sql.SQL("INSERT INTO {} ({}) VALUES ({}) RETURNING {}").format(
            name, *_names_and_marks(theirs), key_column
        )
        key: int = self._value(system, statement, *theirs.values()) * (-1 if system == "crm" else 1)
        self.truth[table][key] = {KEYS[table]: key} | row
        return key

    def _update(self, process: str, table: str, key: int, row: Row) -> None:
        self._write(self.owners[process], table, key, row)
        self.truth[table][key] |= row

    def _write(self, system: str, table: str, key: int, row: Row) -> None:
        theirs, (name, key_column) = self._in_terms_of(system, row), _place(system, table)
        statement = sql.SQL("UPDATE {} SET ({}) = ROW({}) WHERE {} = %s").format(
            name, *_names_and_marks(theirs), key_column
        )
        values = [*theirs.values(), self._key_in(system, table, key)]
        self._databases[system].execute(statement, values)

    def _in_terms_of(self, system: str, row: Row) -> Row:
        if "customer_id" in row:
            row = row | {"customer_id": self._key_in(system, "customers", row["customer_id"])}
        if system == "erp":
            return row
        return {_CRM_NAMES.get(n, n): _CRM_CODES.get(value, value) for n, value in row.items()}

    def _key_in(self, system: str, table: str, key: int) -> int:
        if system == "erp" or key < 0:
            found = key if system == "erp" else -key
        else:
            name, own, number = map(sql.Identifier, _IN_CRM[table])
            query = sql.SQL("SELECT {} FROM {} WHERE {} = %s").format(own, name, number)
            found = self._value("crm", query, str(key)) or -1
        if found < 0:
            raise NotThereYet
        return found

    def _value(self, system: str, statement: sql.SQL | sql.Composed, *values: object) -> Any:
        return (self._databases[system].execute(statement, values).fetchone() or [None])[0]

    def _name(self) -> str:
        return f"Eksempel {next(self._numbers)} AS"

    def _contact(self) -> Row:
        number = next(self._numbers)
        contact = {"phone": f"+47 00 {number:06d}", "email": f"kunde{number}@example.com"}
        return contact | {"address": f"Eksempelveien {number}"}

    def _any(self, table: str) -> int:
        return self._random.choice(list(self.truth[table]))


def _place(system: str, table: str) -> list[sql.Identifier]:
    """The table and its key."""
    return list(
        map(sql.Identifier, (table, KEYS[table]) if system == "erp" else _IN_CRM[table][:2])
    )


def _names_and_marks(row: Row) -> list[sql.Composed]:
    return [
        sql.SQL(", ").join(its) for its in (map(sql.Identifier, row), sql.Placeholder() * len(row))
    ]
