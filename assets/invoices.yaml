description: One invoice for each shipped order.
key: [invoice_id]
sources:
  erp: {topic: erp.public.invoices}
