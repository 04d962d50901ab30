name: reports
profile: reports
flags:
  send_anonymous_usage_stats: false
models:
  # A source exists only while dbt runs, so a view of one could not be read afterwards.
  +materialized: table
