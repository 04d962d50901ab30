"""Compaction, cleaning and retention."""
