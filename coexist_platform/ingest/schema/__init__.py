"""Keeps a table's columns in step with its sources and its file."""
