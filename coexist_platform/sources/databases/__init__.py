"""The source databases themselves."""
