reports:
  target: local
  outputs:
    local:
      type: duckdb
      path: reports.duckdb
      plugins:
        - module: coexist_platform.dbt
          alias: coexist
          config:
            project: "{{ env_var('COEXIST_PROJECT') }}"
            consumer: dbt
