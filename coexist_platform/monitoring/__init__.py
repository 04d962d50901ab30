"""Status, checks, the report, doctor, alerts and metrics."""
