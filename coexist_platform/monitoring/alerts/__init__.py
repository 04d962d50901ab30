"""Tells people when a check changes or a run fails."""
