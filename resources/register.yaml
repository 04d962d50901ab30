# The demo's project names no Kafka, so everything is embedded and lives in .coexist/.
# These are the defaults; docs/reference/resources.md has every setting.
storage: {path: .coexist}
ingest: {batch_size: 16 MB, concurrent_tables: 3}
