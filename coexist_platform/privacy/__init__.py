"""Matches rows to data subjects."""
