description: Who buys, with address and credit limit.
key: [customer_id]
sources:
  erp: {topic: erp.public.customers}
# Minutes where a real table would have days, so that the demo shows its upkeep.
retention: 1m
compaction: {schedule: "* * * * *", max_wait: 5m}
cleaning: {schedule: "* * * * *"}
