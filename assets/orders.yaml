description: Orders, from open through picked to shipped.
key: [order_id]
sources:
  erp: {topic: erp.public.orders}
personal_data: {subject: customer, by: [customer_id]}
engines: [iceberg, delta]
# Moments where a real table would have days, so that the demo shows its upkeep.
retention: 30s
compaction: {schedule: "* * * * *", max_wait: 5m}
cleaning: {schedule: "* * * * *"}
