description: Orders, from open through picked to shipped.
key: [order_id]
sources:
  erp: {topic: erp.public.orders}
