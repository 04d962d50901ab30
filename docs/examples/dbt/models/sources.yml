sources:
  - name: register
    config:
      meta: {plugin: coexist}
    tables:
      - name: customers
      - name: orders
  - name: history
    config:
      meta: {plugin: coexist}
    tables:
      - name: orders
