"""Keeps a project's embedded servers and connectors running."""
