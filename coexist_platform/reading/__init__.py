"""Rows out of the register, with no JVM."""
