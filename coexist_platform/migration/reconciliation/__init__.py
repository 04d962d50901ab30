"""Compares the register with a source's database."""
