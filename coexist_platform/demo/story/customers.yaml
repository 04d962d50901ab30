description: Who buys. Their contact details move first.
key: [customer_id]
sources:
  erp: {topic: erp.public.customers}
  crm:
    topic: crm.public.accounts
    own_key: [account_id]
    columns: {customer_id: erp_no, name: title, phone: telephone, email: mail}
    codes: {country: {47: "NO", 46: SE}}
process: customer-master
parts:
  - {process: contact, columns: [phone, email]}
echo_wait: 5s
personal_data: {subject: customer, by: [customer_id]}
