"""The three numbers."""
