"""Simulates a company writing to its ERP and CRM, and tracks the rows to expect."""

import random
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from itertools import count
from threading import RLock
from typing import Any

import psycopg
from psycopg import sql

Row = dict[str, Any]
KEYS = {"customers": "customer_id", "orders": "order_id"}
_IN_CRM = {"customers": ("accounts", "account_id"), "orders": ("sales", "sale_id")}
_CRM_NAMES = {"name": "title", "phone": "telephone", "email": "mail", "status": "stage"}
_CRM_NAMES |= {"amount": "total"}
_CRM_CODES = {"NO": 47, "SE": 46, "open": "O", "picked": "P", "shipped": "S"}


class Company:
    def __init__(self, databases: Mapping[str, psycopg.Connection[Any]], seed: int) -> None:
        self.truth: dict[str, dict[int, Row]] = {"customers": {}, "orders": {}}
        self.still = RLock()
        """Acquire this to pause the simulated writes."""
        self.writers = {"customer-master": ["erp"], "contact": ["erp"], "sales": ["erp"]}
        """For each process, the system that is written first, then those that get a copy."""
        self._databases = databases
        self._random = random.Random(seed)
        self._numbers = count(1)
        self._own_keys: dict[tuple[str, int], int] = {}

    def open_books(self) -> None:
        for work, times in ((self._add_customer, 20), (self._take_order, 60)):
            for _ in range(times):
                work()

    def copy_to_crm(self) -> None:
        with self.still:
            for table, rows in self.truth.items():
                for key, row in rows.items():
                    self._write("crm", table, key, row, is_new=True)
            self.writers = {process: ["erp", "crm"] for process in self.writers}

    def work(self) -> None:
        jobs = {self._take_order: 4, self._advance_order: 4, self._cancel_order: 1}
        jobs |= {self._change_contact: 3, self._rename: 1, self._add_customer: 1}
        with self.still:
            self._random.choices(list(jobs), list(jobs.values()))[0]()

    def stray_write(self, customer: int, phone: str) -> None:
        with self.still:
            self._write("erp", "customers", customer, {"phone": phone}, is_new=False)

    def forget(self, customer: int) -> None:
        """Drop an erased customer from the expected rows. Both databases keep their rows."""
        with self.still:
            del self.truth["customers"][customer]
            orders = self.truth["orders"].items()
            self.truth["orders"] = {k: row for k, row in orders if row["customer_id"] != customer}

    def _add_customer(self) -> None:
        key = self._new_key("customers", "customer-master")
        row = {"name": f"Eksempel {abs(key)} AS", "country": self._random.choice(["NO", "SE"])}
        self._change("customer-master", "customers", key, row | self._contact(), is_new=True)

    def _rename(self) -> None:
        name = {"name": f"Eksempel {next(self._numbers)} AS"}
        self._change("customer-master", "customers", self._any("customers"), name)

    def _change_contact(self) -> None:
        self._change("contact", "customers", self._any("customers"), self._contact())

    def _take_order(self) -> None:
        row = {"customer_id": self._any("customers"), "status": "open"}
        money = {"amount": Decimal(self._random.randint(100, 10**6)) / 100}
        facts = {
            "currency": self._random.choice(["NOK", "SEK"]),
            "ordered_on": datetime.now(UTC).date(),
        }
        self._change(
            "sales", "orders", self._new_key("orders", "sales"), row | money | facts, is_new=True
        )

    def _advance_order(self) -> None:
        key = self._any("orders")
        status = "picked" if self.truth["orders"][key]["status"] == "open" else "shipped"
        self._change("sales", "orders", key, {"status": status})

    def _cancel_order(self) -> None:
        del self.truth["orders"][key := self._any("orders")]
        for system in self.writers["sales"]:
            table, column, value = self._place(system, "orders", key)
            statement = sql.SQL("DELETE FROM {} WHERE {} = %s").format(table, column)
            self._databases[system].execute(statement, [value])

    def _change(
        self, process: str, table: str, key: int, row: Row, *, is_new: bool = False
    ) -> None:
        self.truth[table][key] = self.truth[table].get(key, {KEYS[table]: key}) | row
        for system in self.writers[process]:
            self._write(system, table, key, row, is_new=is_new)

    def _write(self, system: str, table: str, key: int, row: Row, *, is_new: bool) -> None:
        name, key_column, key_value = self._place(system, table, key)
        row = {column: value for column, value in row.items() if column != KEYS[table]}
        row = self._as_crm_has_it(table, key, row, is_new) if system == "crm" else row
        names, marks = sql.SQL(", ").join(map(sql.Identifier, row)), _marks(row)
        if is_new:
            statement = sql.SQL("INSERT INTO {} ({}, {}) VALUES ({}, %s)").format(
                name, names, key_column, marks
            )
        else:
            statement = sql.SQL("UPDATE {} SET ({}) = ROW({}) WHERE {} = %s").format(
                name, names, marks, key_column
            )
        self._databases[system].execute(statement, [*row.values(), key_value])

    def _as_crm_has_it(self, table: str, key: int, row: Row, is_new: bool) -> Row:
        theirs = {_CRM_NAMES.get(n, n): _CRM_CODES.get(value, value) for n, value in row.items()}
        if "customer_id" in theirs:
            del theirs["customer_id"]
            theirs["account_id"] = self._own_key("customers", row["customer_id"])
        if is_new and key > 0:
            theirs |= {"erp_no": str(key)} if table == "customers" else {"order_no": key}
        return theirs

    def _place(
        self, system: str, table: str, key: int
    ) -> tuple[sql.Identifier, sql.Identifier, int]:
        if system == "erp":
            return sql.Identifier(table), sql.Identifier(KEYS[table]), key
        name, column = _IN_CRM[table]
        return sql.Identifier(name), sql.Identifier(column), self._own_key(table, key)

    def _own_key(self, table: str, key: int) -> int:
        if (table, key) not in self._own_keys:
            self._own_keys[table, key] = -key if key < 0 else 5000 + next(self._numbers)
        return self._own_keys[table, key]

    def _new_key(self, table: str, process: str) -> int:
        """A row created in the CRM gets its CRM id, negated, as its key in the register."""
        if self.writers[process][0] == "crm":
            return -(5000 + next(self._numbers))
        return (
            len(self.truth[table]) + 1 if len(self.truth[table]) < 20 else 100 + next(self._numbers)
        )

    def _contact(self) -> Row:
        number = next(self._numbers)
        return {"phone": f"+47 00 {number:06d}", "email": f"kunde{number}@example.com"}

    def _any(self, table: str) -> int:
        return self._random.choice(list(self.truth[table]))


def _marks(row: Collection[str]) -> sql.Composable:
    return sql.SQL(", ").join(sql.Placeholder() * len(row))
