"""Operator repairs: pause, resume, resnapshot, rebuild and dead-letter replay."""
