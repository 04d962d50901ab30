description: Money received, in whole or in part.
key: [payment_id]
sources:
  erp: {topic: erp.public.payments}
# Minutes where a real table would have days, so that the demo shows its upkeep.
retention: 1m
compaction: {schedule: "* * * * *", max_wait: 5m}
cleaning: {schedule: "* * * * *"}
