description: What each order holds.
key: [order_id, line_no]
sources:
  erp: {topic: erp.public.order_lines}
