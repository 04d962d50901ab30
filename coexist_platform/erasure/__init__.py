"""Erases a person from the register, keeps them out, and accounts for it."""
