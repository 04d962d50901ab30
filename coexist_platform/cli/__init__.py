"""The coexist command."""
