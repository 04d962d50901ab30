"""Snapshots, the change feed and history."""
