description: Orders, which the CRM calls sales.
key: [order_id]
sources:
  erp:
    topic: erp.public.orders
    # write_back: sql
  crm:
    topic: crm.public.sales
    own_key: [sale_id]
    columns: {order_id: order_no, customer_id: account_id, status: stage, amount: total}
    references: {customer_id: customers}
    codes: {status: {O: open, P: picked, S: shipped}}
    # write_back: sql
types: {amount: "decimal(14,2)"}
process: sales
reconcile:
  totals: [{sum: amount, by: [currency, "month(ordered_on)"]}]
personal_data: {subject: customer, by: [customer_id]}
