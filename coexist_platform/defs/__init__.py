"""Dagster's assets, checks, jobs, schedules and sensors for a project."""
