description: How much of each product is on hand.
key: [product_id]
sources:
  erp: {topic: erp.public.stock}
# Minutes where a real table would have days, so that the demo shows its upkeep.
retention: 1m
compaction: {schedule: "* * * * *", max_wait: 5m}
cleaning: {schedule: "* * * * *"}
