"""What Debezium sends, and the connectors that send it."""
