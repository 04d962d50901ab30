"""Errors, types, keys, units and the checkpoint. Nothing here does I/O."""
