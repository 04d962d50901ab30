"""SQL over the register, with DuckDB in this process."""
