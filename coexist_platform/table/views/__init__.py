"""Iceberg and Delta metadata over the base files of a Hudi table. No data is copied."""
