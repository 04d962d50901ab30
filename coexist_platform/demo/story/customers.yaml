description: Who buys. Their contact details move first.
key: [customer_id]
sources:
  erp:
    topic: erp.public.customers
    # write_back: sql
  crm:
    topic: crm.public.accounts
    own_key: [account_id]
    columns: {customer_id: erp_no, name: title, phone: telephone, email: mail, address: street}
    codes: {country: {47: "NO", 46: SE}}
    # write_back: sql
process: customer-master
parts:
  - {process: contact, columns: [phone, email, address]}
echo_wait: 5s
personal_data: {subject: customer, by: [customer_id]}
