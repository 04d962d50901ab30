"""From Kafka records to Hudi commits."""
