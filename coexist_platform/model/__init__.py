"""Frozen specs, positions and errors. Nothing here does I/O."""
