"""Pause, resnapshot, rebuild and replay."""
