"""Every change to a table, with before and after images, as plain Parquet."""
