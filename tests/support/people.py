"""Customers with orders, lines and invoices. Every text of customer 7's starts with SECRET."""

from datetime import UTC, date, datetime

from tests.support.events import Topic, semantic

SECRET = "zq-seven"
YEAR = datetime.now(UTC).year  # Read once, so that a run agrees with itself across New Year.
CUSTOMER = {"subject": "customer", "by": "customer_id"}
HOLD = {"from": "issued_on", "for": "5 years", "year_ends": "12-31", "basis": "Bookkeeping Act"}
COLUMNS = {
    "customers": {"id": "int32", "name": "string", "place": "string"},
    "orders": {"id": "int64", "customer_id": "int32", "note": "string"},
    "lines": {"id": "int32", "order_id": "int64", "note": "string"},
    "invoices": {
        "id": "int32",
        "customer_id": "int32",
        "issued_on": semantic("int32", "time.Date"),
    },
}
DECLARED = {
    "customers": {"personal_data": {"subject": "customer", "by": "id"}},
    "orders": {"personal_data": CUSTOMER},
    "lines": {"personal_data": {"subject": "customer", "through": "orders", "by": "order_id"}},
    "invoices": {"personal_data": CUSTOMER, "legal_hold": HOLD},
}


def days(year):
    return (date(year, 6, 1) - date(1970, 1, 1)).days


class People:
    """Customer 7 has order 8, and customer 8 has order 7, so that equal numbers meet."""

    def __init__(self, site, names=tuple(COLUMNS), prefix="erp", **settings):
        self.site, self.names = site, names
        self.topics = {n: Topic(COLUMNS[n], name=f"{prefix}.public.{n}") for n in COLUMNS}
        self.customers, self.orders, self.lines, self.invoices = self.topics.values()
        for name in names:
            self.declare(name, **settings)
        self.customers.snapshot(
            {"id": 7, "name": f"{SECRET} first", "place": "a"},
            {"id": 8, "name": "Eight", "place": "a"},
            {"id": 70, "name": "Seventy", "place": "b"},
        )
        self.orders.insert(id=8, customer_id=7, note=f"{SECRET} order")
        self.orders.insert(id=7, customer_id=8, note="eight's order")
        self.lines.insert(id=1, order_id=8, note=f"{SECRET} line")
        self.lines.insert(id=7, order_id=7, note="eight's line")
        self.invoices.insert(id=1, customer_id=7, issued_on=days(YEAR))
        self.invoices.insert(id=2, customer_id=7, issued_on=days(2001))
        self.invoices.insert(id=7, customer_id=8, issued_on=days(2001))
        self.ingest()

    def declare(self, name, **settings):
        self.site.table(name, topic=self.topics[name].name, **DECLARED[name] | settings)

    def ingest(self, *names):
        for name in names or self.names:
            self.site.ingest(self.topics[name].records, name)

    def ids(self):
        return {name: [row["id"] for row in self.site.rows(name)] for name in self.names}


WITHOUT_SEVEN = {"customers": [8, 70], "orders": [7], "lines": [7], "invoices": [1, 7]}
