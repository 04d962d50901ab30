"""A table's checks. `catalog.py` lists them."""
