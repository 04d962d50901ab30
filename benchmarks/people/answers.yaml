# Model-labelled. For each public schema: the tables whose rows are people, and the columns that
# hold a person's name, contact details, address, identity, picture, pay, or notes on them.
tryton:
  subjects: [party_party, res_user]
  personal:
    party_party: [name]
    party_address: [attn, building_name, building_number, city, floor_number, party_name, post_box,
      post_office, postal_code, private_bag, room_number, street_name, street_unstructured, unit_number]
    party_contact_mechanism: [name, value, value_compact, comment]
    party_identifier: [code, code_compact]
    res_user: [name, login, email, signature]
northwind:
  subjects: [customers, employees, suppliers]
  personal:
    customers: [contact_name, contact_title, address, city, region, postal_code, country, phone, fax]
    suppliers: [contact_name, contact_title, address, city, region, postal_code, country, phone, fax]
    employees: [last_name, first_name, title, title_of_courtesy, birth_date, hire_date, address, city,
      region, postal_code, country, home_phone, extension, photo, notes, photo_path]
    orders: [ship_name, ship_address, ship_city, ship_region, ship_postal_code, ship_country]
chinook:
  subjects: [customer, employee]
  personal:
    customer: [first_name, last_name, company, address, city, state, country, postal_code, phone, fax, email]
    employee: [last_name, first_name, title, birth_date, hire_date, address, city, state, country,
      postal_code, phone, fax, email]
    invoice: [billing_address, billing_city, billing_state, billing_country, billing_postal_code]
pagila:
  subjects: [customer, staff, actor]
  personal:
    customer: [first_name, last_name, email]
    staff: [first_name, last_name, email, username, picture]
    actor: [first_name, last_name]
    address: [address, address2, district, postal_code, phone]
adventureworks:
  subjects: [person, employee]
  personal:
    person: [title, firstname, middlename, lastname, suffix, additionalcontactinfo, demographics]
    address: [addressline1, addressline2, city, postalcode, spatiallocation]
    emailaddress: [emailaddress]
    personphone: [phonenumber]
    employee: [nationalidnumber, loginid, jobtitle, birthdate, maritalstatus, gender, hiredate,
      sickleavehours, vacationhours]
    employeepayhistory: [rate]
    jobcandidate: [resume]
    creditcard: [cardnumber, expmonth, expyear]
    productreview: [reviewername, emailaddress, comments]
