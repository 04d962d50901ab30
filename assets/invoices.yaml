description: One invoice for each shipped order.
key: [invoice_id]
sources:
  erp: {topic: erp.public.invoices}
# Minutes where a real table would have days, so that the demo shows its upkeep.
retention: 1m
compaction: {schedule: "* * * * *", max_wait: 5m}
cleaning: {schedule: "* * * * *"}
