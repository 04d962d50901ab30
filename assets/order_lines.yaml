description: What each order holds.
key: [order_id, line_no]
sources:
  erp: {topic: erp.public.order_lines}
# Moments where a real table would have days, so that the demo shows its upkeep.
retention: 30s
compaction: {schedule: "* * * * *", max_wait: 5m}
cleaning: {schedule: "* * * * *"}
