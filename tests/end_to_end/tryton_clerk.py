# /// script
# dependencies = ["trytond[postgresql]==8.2.*", "trytond_sale==8.2.*", "proteus==8.2.*"]
# ///
"""Takes sales and posts their invoices in Tryton, which is installed apart from this project.

For each line of input it does so for a new customer of that name, and prints the customer's id.
"""

import secrets
import sys
from decimal import Decimal

from proteus import Model, config

config.set_trytond(sys.argv[1]).skip_warning = True
Party, Sale, User = map(Model.get, ("party.party", "sale.sale", "res.user"))
[product, *_] = Model.get("product.product").find([("salable", "=", True)])
[year, *_] = Model.get("account.fiscalyear").find([])

for line in sys.stdin:
    name = line.strip()
    User(name="A clerk", login=secrets.token_hex(4), password=secrets.token_hex(12)).save()
    customer = Party(name=name)
    customer.contact_mechanisms.new(type="email", value=f"{name}@example.com")
    customer.save()
    sale = Sale(party=customer, invoice_method="order")
    sale.lines.new(product=product, quantity=3).unit_price = Decimal("12.3456")
    sale.click("quote")
    sale.click("confirm")
    [invoice] = sale.invoices
    invoice.invoice_date = year.end_date
    invoice.click("post")
    sys.stdout.write(f"{customer.id}\n")
    sys.stdout.flush()
