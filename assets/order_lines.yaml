description: What each order holds.
key: [order_id, line_no]
sources:
  erp: {topic: erp.public.order_lines}
personal_data: {subject: customer, through: orders, by: [order_id]}
# Moments where a real table would have days, so that the demo shows its upkeep.
retention: 30s
compaction: {schedule: "* * * * *", max_wait: 5m}
cleaning: {schedule: "* * * * *"}
