"""A working day at a made-up wholesaler, as transactions in its ERP."""

import random
from collections.abc import Callable
from decimal import Decimal
from importlib.resources import files
from typing import Any, LiteralString

import psycopg

_TOWNS = {"0150": "Oslo", "5003": "Bergen", "7010": "Trondheim", "9008": "Tromsø"}
_TOWNS |= {"6002": "Ålesund", "8006": "Bodø", "6887": "Lærdal", "3717": "Skien"}
_TRADES = ("Kafé", "Bakeri", "Fjellstue", "Kantine", "Nærbutikk", "Sjømat", "Gård")
_STREETS = ("Eksempelveien", "Prøvegata", "Liksomsvingen", "Påfunnsbakken")
_GOODS = ("Brunost", "Blåbærsyltetøy", "Knekkebrød", "Røkelaks", "Lefse", "Kaffe", "Multer")
_SIZES = ("200 g", "500 g", "1 kg", "2,5 kg", "5 kg", "kartong")


class Wholesaler:
    def __init__(self, connection: psycopg.Connection[Any], seed: int | None = None) -> None:
        self._db = connection
        self._random = random.Random(seed)
        self._work: dict[Callable[[], None], int] = {
            self._take_order: 22,
            self._pick_order: 20,
            self._ship_order: 18,
            self._receive_payment: 18,
            self._amend_order: 5,
            self._cancel_order: 3,
            self._correct_address: 5,
            self._add_customer: 2,
            self._remove_unused_customer: 1,
            self._restock: 4,
            self._reprice: 2,
        }

    def open_books(self) -> None:
        """Make the tables and some history, unless they are there. It is all or nothing."""
        if self._one("SELECT to_regclass('public.customers')"):
            return
        with self._db.transaction():
            self._db.execute((files(__package__) / "erp.sql").read_bytes())
            for good in _GOODS:
                for size in _SIZES:
                    self._add_product(f"{good} {size}")
            for _ in range(200):
                self._add_customer()
            for _ in range(2500):
                self.transact()

    def transact(self) -> None:
        [work] = self._random.choices(list(self._work), list(self._work.values()))
        with self._db.transaction():
            work()

    def close_an_account(self) -> Any:
        """Close the account of a customer with invoices, always the same one. Its rows stay."""
        customer = self._one(
            "SELECT customer_id FROM customers JOIN invoices USING (customer_id)"
            " ORDER BY credit_limit > 0, customer_id LIMIT 1"
        )
        self._run("UPDATE customers SET credit_limit = 0 WHERE customer_id = %s", customer)
        return customer

    def _add_product(self, name: str) -> None:
        product = self._one(
            "INSERT INTO products (name, unit_price, vat_rate, weight_kg, active)"
            " VALUES (%s, %s, 0.15, %s, true) RETURNING product_id",
            *(name, Decimal(self._random.randint(1990, 89_990)) / 100),
            round(self._random.uniform(0.2, 12), 1),
        )
        self._run("INSERT INTO stock VALUES (%s, 5000, localtimestamp)", product)

    def _add_customer(self) -> None:
        number = self._one("SELECT nextval(pg_get_serial_sequence('customers', 'customer_id'))")
        terms = "Levering på rampe før kl. 10. " * 120 if number % 10 == 0 else None
        self._run(
            "INSERT INTO customers VALUES (%s, %s, %s, %s, %s, %s, %s, 'NO', %s, %s, now())",
            *(number, f"Eksempel {self._random.choice(_TRADES)} {number} AS"),
            *(f"kunde{number}@example.com", f"+47 00 {number:06d}", *self._address()),
            *(self._random.choice((25_000, 50_000, 250_000)), terms),
        )

    def _correct_address(self) -> None:
        self._run(
            "UPDATE customers SET street = %s, postal_code = %s, city = %s WHERE customer_id = %s",
            *(*self._address(), self._any("SELECT customer_id FROM customers")),
        )

    def _remove_unused_customer(self) -> None:
        unused = self._any(
            "SELECT customer_id FROM customers EXCEPT SELECT customer_id FROM orders"
        )
        self._run("DELETE FROM customers WHERE customer_id = %s", unused)

    def _take_order(self) -> None:
        order = self._one(
            "INSERT INTO orders (customer_id, status, ordered_at, deliver_on)"
            " VALUES (%s, 'open', clock_timestamp(), current_date + %s::int) RETURNING order_id",
            self._any("SELECT customer_id FROM customers WHERE credit_limit > 0"),
            self._random.randint(1, 10),
        )
        for line in range(1, self._random.randint(2, 6)):
            self._run(
                "INSERT INTO order_lines SELECT %s, %s, product_id, %s, unit_price"
                " FROM products WHERE product_id = %s",
                *(order, line, self._random.randint(1, 40)),
                self._any("SELECT product_id FROM products"),
            )

    def _amend_order(self) -> None:
        order = self._order("open")
        self._run("DELETE FROM order_lines WHERE order_id = %s AND line_no = 2", order)
        # Renumbering a line changes its key.
        self._run("UPDATE order_lines SET line_no = 2 WHERE order_id = %s AND line_no = 3", order)
        self._run("UPDATE order_lines SET quantity = quantity + 1 WHERE order_id = %s", order)

    def _cancel_order(self) -> None:
        self._run("DELETE FROM orders WHERE order_id = %s", self._order("open"))

    def _pick_order(self) -> None:
        order = self._order("open")
        self._run("UPDATE orders SET status = 'picked' WHERE order_id = %s", order)
        self._run(
            "UPDATE stock s SET on_hand = on_hand - l.quantity FROM (SELECT product_id,"
            " sum(quantity) quantity FROM order_lines WHERE order_id = %s GROUP BY 1) l"
            " WHERE s.product_id = l.product_id",
            order,
        )

    def _ship_order(self) -> None:
        order = self._order("picked")
        self._run("UPDATE orders SET status = 'shipped' WHERE order_id = %s", order)
        self._run(
            "INSERT INTO invoices"
            " (order_id, customer_id, issued_on, due_on, currency, amount, status)"
            " SELECT order_id, customer_id, current_date, current_date + 14, 'NOK',"
            " sum(quantity * l.unit_price * (1 + vat_rate)), 'unpaid'"
            " FROM orders JOIN order_lines l USING (order_id) JOIN products USING (product_id)"
            " WHERE order_id = %s GROUP BY order_id",
            order,
        )

    def _receive_payment(self) -> None:
        invoice = self._any("SELECT invoice_id FROM invoices WHERE status IN ('unpaid', 'part')")
        share, status = (Decimal("0.5"), "part") if self._random.random() < 0.15 else (1, "paid")
        self._run(
            "INSERT INTO payments (invoice_id, amount, paid_at) SELECT invoice_id, %s * (amount -"
            " (SELECT coalesce(sum(amount), 0) FROM payments WHERE invoice_id = i.invoice_id)),"
            " clock_timestamp() FROM invoices i WHERE invoice_id = %s",
            *(share, invoice),
        )
        self._run("UPDATE invoices SET status = %s WHERE invoice_id = %s", status, invoice)

    def _restock(self) -> None:
        self._run(
            "UPDATE stock SET on_hand = 5000, counted_at = localtimestamp"
            " WHERE product_id = (SELECT product_id FROM stock ORDER BY on_hand LIMIT 1)"
        )

    def _reprice(self) -> None:
        self._run(
            "UPDATE products SET unit_price = unit_price * %s WHERE product_id = %s",
            Decimal(self._random.randint(97, 103)) / 100,
            self._any("SELECT product_id FROM products"),
        )

    def _address(self) -> tuple[str, str, str]:
        code = self._random.choice(list(_TOWNS))
        return f"{self._random.choice(_STREETS)} {self._random.randint(1, 99)}", code, _TOWNS[code]

    def _order(self, status: str) -> Any:
        return self._any("SELECT order_id FROM orders WHERE status = %s", status)

    def _any(self, query: LiteralString, *values: object) -> Any:
        """A random value from the query, or None, which makes a later statement match no row."""
        rows = sorted(self._db.execute(query, values).fetchall())
        return self._random.choice(rows)[0] if rows else None

    def _one(self, query: LiteralString, *values: object) -> Any:
        return self._db.execute(query, values).fetchall()[0][0]

    def _run(self, statement: LiteralString, *values: object) -> None:
        self._db.execute(statement, values)
