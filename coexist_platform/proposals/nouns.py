"""What a table's rows are, going by its name."""

import re
from typing import Literal

from coexist_platform.core.words import noun
from coexist_platform.proposals.evidence import Evidence

Role = Literal["customer", "staff", "supplier", "organisation"]

_ROLES: dict[Role, str] = {
    "customer": "customer client person member patient student guest party partner bpartner "
    "businesspartner thirdparty subscriber donor applicant debtor kunde kunden klient medlem "
    "pasient elev gjest debitor geschaftspartner tier tiers",
    "staff": "employee staff salesperson user contact driver ansatt medarbeider selger bruker "
    "kontakt kontaktperson mitarbeiter benutzer",
    "supplier": "supplier vendor creditor leverandor kreditor lieferant",
    "organisation": "company organisation organization org branch store shop warehouse location "
    "bank department selskap firma lager",
}
_ROLE_OF = {word: role for role, listed in _ROLES.items() for word in listed.split()}
_EITHER = {"account", "entity", "societe", "konto"}
"""Each may be a person, a company, or neither."""
_BOOKS = re.compile(
    r"invoice|payment|ledger|voucher|journal|credit_?note|faktura|betaling|bilag|postering"
    r"|rechnung|buchung|beleg|facture"
)


def last_word(name: str) -> str:
    """The word for a row, without its module's prefix. A sales person is no customer, though."""
    parts = noun(name).split("_")
    return both if (both := "".join(parts[-2:])) in _ROLE_OF else parts[-1]


def role_of(name: str) -> Role | None:
    return _ROLE_OF.get(last_word(name))


def is_of_people(table: Evidence) -> bool:
    return role_of(table.table.name) in ("customer", "staff", "supplier")


def may_be_of_people(table: Evidence) -> bool:
    return last_word(table.table.name) in _EITHER


def is_of_books(table: Evidence) -> bool:
    """Whether it holds invoices, payments or ledger entries."""
    sides = {column.lower() for column in table.columns} & {"debit", "debet", "credit", "kredit"}
    return bool(_BOOKS.search(noun(table.table.name))) or len(sides) > 1
