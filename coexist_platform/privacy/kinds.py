"""Tells what kind of personal data a column's name, or a value, stands for."""

import re
from collections.abc import Callable
from functools import cache

from stdnum import iban, luhn
from stdnum.no import fodselsnummer, kontonr
from stdnum.se import personnummer

from coexist_platform.core.words import words

NAME, EMAIL, PHONE = "a person's name", "an e-mail address", "a phone number"
NATIONAL_ID, BIRTH, ACCOUNT = "an identity number", "a date of birth", "a bank account or card"
ANY_NAME, ADDRESS = "a name", "an address"

EMAIL_PATTERN = re.compile(
    r"\w(?:[\w.+%-]|'(?=\w)){0,63}@(?:[\w-]{1,63}\.){1,8}[^\W\d_][\w-]{0,62}[^\W_]"
)

# Each is searched for in a column's words, joined by spaces.
_NAMES = {
    NAME: r"(first|last|middle|full|given|family|sur|maiden|nick|user|contact|person) ?name"
    r"|(for|etter|mellom|fullt|bruker|kontakt|person) ?navn|(contact|kontakt) ?person$"
    r"|\b(vor|nach)name\b|\bname (first|last)\b|^login( id)?$",
    EMAIL: r"\be ?mail|email|\be ?post|epost|\bmail$",
    PHONE: r"phone|telefon|\b(tel|tlf|fax|faks|mobile?|mobilnr|mobilnummer|tlfnr)\b",
    NATIONAL_ID: r"fodsels ?n(umme)?r|\bperson ?nummer|\b(fnr|pnr|ssn|nin|d ?nummer|passnummer)\b"
    r"|social ?security|national ?(id|insurance)|passport",
    BIRTH: r"birth|\b(dob|born|fodt)\b|fodselsda(to|g)|geburts",
    ACCOUNT: r"\biban\b|bank ?(account|konto)|(card|kort) ?(number|no|nummer|nr)\b|credit ?card",
    "a network address": r"\bip( ?add?ress?e?)?$",
    ADDRESS: r"add?ress|\b(street|stra(ss|s)e|gate|gatenavn|postnr|postnummer|poststed|zip|plz)\b"
    r"|(post|postal|zip) ?code|\bpost box\b",
    "pay": r"salary|\bwages?\b|lonn\b",
    "something about a person": r"\b(gender|sex|kjonn|nationality|statsborgerskap|religion"
    r"|marital|sivilstatus|diagnos[ei]s?)\b",
}
_NAMES_AMONG_PEOPLE = {
    ANY_NAME: r"name\b|navn\b|^(nom|attn)$",
    ADDRESS: r"\b(city|town|district|region|state|county|country|by|sted|kommune|fylke|land)$"
    r"|^(building|floor|room|post office)\b",
    "a picture": r"photo|picture|signature|image|avatar|bilde",
    "something about a person": r"\b(title|tittel|stilling|extension|hire|age|alder)\b",
    "free text": r"\b(notes?|comments?|remarks?|notat(er)?|merknad(er)?|kommentar(er)?)\b",
}
# `address_id` and `email_sent` hold no address.
_ABOUT_IT = re.compile(
    r"(?<!national)(?<!passport)(?<!login) (id|type|count|sent|verified|flag|status|format"
    r"|template|promotion)$"
)


def _shaped(pattern: str, is_valid: Callable[[str], bool] = bool) -> Callable[[str], bool]:
    return lambda text: bool(re.fullmatch(pattern, text, re.ASCII)) and is_valid(text)


def is_birth_number(text: str) -> bool:
    # Stored as a number, it loses the leading zero of days 01 to 09.
    return bool(fodselsnummer.is_valid(text.replace(" ", "").zfill(11)))


VALUE_TESTS: tuple[tuple[str, Callable[[str], bool]], ...] = (
    (EMAIL, lambda text: bool(EMAIL_PATTERN.fullmatch(text))),
    (NATIONAL_ID, _shaped(r"\d{5,6} ?\d{5}", is_birth_number)),
    (NATIONAL_ID, _shaped(r"(\d\d)?\d{6}[-+]\d{4}", personnummer.is_valid)),
    (NATIONAL_ID, _shaped(r"\d{3}-\d\d-\d{4}")),
    (ACCOUNT, _shaped(r"[A-Z]{2}\d\d[A-Z\d ]{11,38}", iban.is_valid)),
    (ACCOUNT, _shaped(r"\d{4}[. ]\d\d[. ]\d{5}", kontonr.is_valid)),
    (
        ACCOUNT,
        _shaped(r"[3-6]\d{3}( ?\d{4}){3}", lambda text: luhn.is_valid(text.replace(" ", ""))),
    ),
    (PHONE, _shaped(r"\+\d[\d ()-]{7,18}\d")),
)


@cache
def kind_by_name(column: str, *, among_people: bool = False) -> str | None:
    """With `among_people`, the kinds that are personal only in a table of people, as a city is."""
    text = " ".join(words(column))
    if _ABOUT_IT.search(text) or re.search(r"\w by$", text):
        return None
    patterns = _NAMES_AMONG_PEOPLE if among_people else _NAMES
    return next((kind for kind, pattern in patterns.items() if re.search(pattern, text)), None)


def kind_by_value(text: str) -> str | None:
    return next((kind for kind, matches in VALUE_TESTS if matches(text)), None)
