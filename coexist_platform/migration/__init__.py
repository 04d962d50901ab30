"""Conflicts, reconciliation, handover and retirement."""
