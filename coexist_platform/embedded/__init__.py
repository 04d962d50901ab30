"""Launches the embedded servers."""
