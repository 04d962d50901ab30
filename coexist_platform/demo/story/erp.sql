-- A made-up wholesaler's old system.
CREATE TABLE customers (
    customer_id integer PRIMARY KEY, name text, phone text, email text, country char(2)
);
CREATE TABLE orders (
    order_id bigint PRIMARY KEY, customer_id integer, status text,
    amount numeric(14, 2), currency char(3), ordered_on date
);
CREATE TABLE invoices (invoice_id integer PRIMARY KEY, customer_id integer, issued_on date);
INSERT INTO invoices SELECT n, n, current_date - 365 FROM generate_series(1, 20) n;
ALTER TABLE customers REPLICA IDENTITY FULL;
ALTER TABLE orders REPLICA IDENTITY FULL;
