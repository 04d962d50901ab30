"""Kafka, Debezium and the source databases."""
