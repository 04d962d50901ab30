"""Writes a party's name and city to Tryton, through its XML-RPC API.

Put it in resources/, and give the ERP `write_back: {python: resources.tryton.deliver}`.
"""

import os
from xmlrpc.client import Fault, ServerProxy

FIRST_ADDRESS = [("sequence", "ASC NULLS FIRST"), ("id", "ASC")]


def deliver(changes):
    with ServerProxy(os.environ["TRYTON_URL"], allow_none=True) as tryton:
        for change in changes:
            try:
                {"insert": insert, "update": update, "delete": retire}[change.op](
                    tryton.model, change
                )
            except Fault as fault:
                if fault.faultCode != 1:  # Any other than a user's error is an outage.
                    raise
                change.refuse("Tryton does not allow it.")


def insert(model, change):
    """The idempotency key is kept as one of the party's identifiers."""
    party = {
        "name": change.values.get("name"),
        "identifiers": [("create", [{"code": change.id}])],
        "addresses": [("create", [{"city": change.values.get("city")}])],
    }
    earlier = model.party.party.search([("identifiers.code", "=", change.id)], 0, 1, None, {})
    change.numbered(*(earlier or model.party.party.create([party], {})))


def update(model, change):
    party, theirs = change.key["id"], {}
    homes = {
        "name": (model.party.party, [("id", "=", party)], None),
        "city": (model.party.address, [("party", "=", party)], FIRST_ADDRESS),
    }
    if change.values.keys() - homes.keys():
        change.refuse("Only a name and a city can be written.")
        return
    for name, value in change.values.items():
        table, domain, order = homes[name]
        if not (rows := table.search_read(domain, 0, 1, order, [name], {})):
            change.refuse(f"The party has no row for its {name}.")
        elif change.has_seen(name, rows[0][name]):
            table.write([rows[0]["id"]], {name: value}, {})
        else:
            theirs[name] = rows[0][name]
    change.conflict(**theirs)


def retire(model, change):
    model.party.party.write([change.key["id"]], {"active": False}, {})
