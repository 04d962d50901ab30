"""Sends a source the values that it has a column for, and that another source owns."""
