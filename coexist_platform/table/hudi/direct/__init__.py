"""Writes commits to a merge-on-read table with a bucket index, from Arrow and with no JVM."""
