"""Drafts a table's decisions from evidence, and has a person sign them."""
