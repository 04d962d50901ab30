description: Who buys, with address and credit limit.
key: [customer_id]
sources:
  erp: {topic: erp.public.customers}
personal_data: {subject: customer, by: [customer_id]}
