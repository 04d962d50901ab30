"""Drafts how a second source's tables and columns map to those that the register has."""
