"""Status, checks and diagnosis."""
