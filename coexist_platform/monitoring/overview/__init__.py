"""The state of the whole migration, on one page."""
