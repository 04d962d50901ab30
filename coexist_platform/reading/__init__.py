"""Rows and changes out of the register, with no JVM."""
