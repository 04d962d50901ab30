-- Its new one, with names, types, codes and keys of its own.
CREATE TABLE accounts (
    account_id integer PRIMARY KEY, erp_no text, title text, telephone text, mail text, country smallint
);
CREATE TABLE sales (
    sale_id bigint PRIMARY KEY, order_no bigint, account_id integer, stage char(1),
    total numeric(16, 4), currency text, ordered_on date
);
ALTER TABLE accounts REPLICA IDENTITY FULL;
ALTER TABLE sales REPLICA IDENTITY FULL;
