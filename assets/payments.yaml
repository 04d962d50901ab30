description: Money received, in whole or in part.
key: [payment_id]
sources:
  erp: {topic: erp.public.payments}
personal_data: {subject: customer, through: invoices, by: [invoice_id]}
legal_hold: {from: paid_at, for: 5 years, year_ends: "12-31", basis: Bookkeeping Act §13}
