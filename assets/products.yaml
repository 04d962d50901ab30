description: What is sold, at today's price.
key: [product_id]
sources:
  erp: {topic: erp.public.products}
# Minutes where a real table would have days, so that the demo shows its upkeep.
retention: 1m
compaction: {schedule: "* * * * *", max_wait: 5m}
cleaning: {schedule: "* * * * *"}
