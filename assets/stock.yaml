description: How much of each product is on hand.
key: [product_id]
sources:
  erp: {topic: erp.public.stock}
