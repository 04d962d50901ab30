"""Erases data subjects from the register, verifies that they are gone, and issues receipts."""
