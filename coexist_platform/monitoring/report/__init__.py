"""The report on each table's freshness, rewrite volume and time to erase."""
