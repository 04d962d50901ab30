description: What is sold, at today's price.
key: [product_id]
sources:
  erp: {topic: erp.public.products}
