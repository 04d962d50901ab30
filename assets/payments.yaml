description: Money received, in whole or in part.
key: [payment_id]
sources:
  erp: {topic: erp.public.payments}
