description: Invoices, which never leave the ERP.
key: [invoice_id]
sources:
  erp: {topic: erp.public.invoices}
personal_data: {subject: customer, by: [customer_id]}
legal_hold: {from: issued_on, for: 5 years, year_ends: "12-31", basis: Bookkeeping Act §13}
