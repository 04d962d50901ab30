"""Applies a source's changes to a table, in four steps: decode, deduplicate, resolve and commit.

`table_ingest` and `pipeline` run them. Each takes a whole batch, and looks at single rows only
for the keys that need it.
"""
