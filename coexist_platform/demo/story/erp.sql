-- A made-up wholesaler's old system.
CREATE TABLE customers (
    customer_id serial PRIMARY KEY, name text, phone text, email text, address text, country char(2)
);
CREATE TABLE orders (
    order_id bigserial PRIMARY KEY, customer_id integer NOT NULL REFERENCES customers, status text,
    amount numeric(14, 2), currency char(3), ordered_on date
);
CREATE TABLE invoices (
    invoice_id serial PRIMARY KEY, customer_id integer, issued_on date, sent_to text
);
INSERT INTO invoices (customer_id, issued_on) SELECT n, current_date - 365 FROM generate_series(1, 20) n;
ALTER TABLE customers REPLICA IDENTITY FULL;
ALTER TABLE orders REPLICA IDENTITY FULL;
