"""Finds the columns that look personal, by their names and by the values in a sample."""

import re
from collections.abc import Callable

from stdnum import iban, luhn
from stdnum.no import fodselsnummer, kontonr
from stdnum.se import personnummer

from coexist_platform.proposals.evidence import PersonalColumn, Sample
from coexist_platform.proposals.words import words

NAME, EMAIL, PHONE = "a person's name", "an e-mail address", "a phone number"
NATIONAL_ID, BIRTH, ACCOUNT = "an identity number", "a date of birth", "a bank account or card"
IDENTIFYING = (NAME, EMAIL, NATIONAL_ID, BIRTH)
"""A table with one of these is about people, whatever it is called."""
ANY_NAME, ADDRESS, MIXED = "a name", "an address", "ways to reach a person"
CONTACT = (*IDENTIFYING, PHONE, ACCOUNT, ADDRESS, MIXED)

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
_EMAIL = re.compile(r"[\w.+-]{1,64}@[\w-]{1,63}(\.[\w-]{1,63})*\.[A-Za-z]{2,}")
_VALUES_TRIED = 500


def _shaped(pattern: str, is_valid: Callable[[str], bool] = bool) -> Callable[[str], bool]:
    return lambda text: bool(re.fullmatch(pattern, text, re.ASCII)) and is_valid(text)


def _is_birth_number(text: str) -> bool:
    # Stored as a number, it loses the leading zero of days 01 to 09.
    return bool(fodselsnummer.is_valid(text.replace(" ", "").zfill(11)))


_VALUES: tuple[tuple[str, Callable[[str], bool]], ...] = (
    (EMAIL, lambda text: bool(_EMAIL.fullmatch(text))),
    (NATIONAL_ID, _shaped(r"\d{5,6} ?\d{5}", _is_birth_number)),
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


def personal_columns(sample: Sample) -> dict[str, PersonalColumn]:
    names = (name for name in sample.columns if name not in sample.flags)
    found = {name: _by_values(sample, name) or _by_name(name, sample) for name in names}
    return {name: column for name, column in found.items() if column}


def _by_name(name: str, sample: Sample) -> PersonalColumn | None:
    text = " ".join(words(name))
    # A database that folds case runs the words together.
    text = re.sub(r"(?<=\w{3})id$", " id", text) if sample.columns[name] == "whole" else text
    for patterns in () if _ABOUT_IT.search(text) else (_NAMES, _NAMES_AMONG_PEOPLE):
        for holds, pattern in patterns.items():
            if re.search(pattern, text) and not re.search(r"\w by$", text):
                return PersonalColumn(holds, "its name", is_certain=patterns is _NAMES)
    return None


def _by_values(sample: Sample, name: str) -> PersonalColumn | None:
    values = [value.strip() for value in sample.values[name] if value and value.strip()]
    spread = values[:: len(values) // _VALUES_TRIED + 1]
    for holds, matches in _VALUES:
        # One number in 121 has a birth number's check digits by chance.
        if 2 * (found := sum(map(matches, spread))) > len(spread):
            return PersonalColumn(holds, f"{found:,} of {len(spread):,} sampled values")
    is_contact = [matches for holds, matches in _VALUES if holds in (EMAIL, PHONE)]
    if 2 * (found := sum(any(test(value) for test in is_contact) for value in spread)) > len(
        spread
    ):
        return PersonalColumn(MIXED, f"{found:,} of {len(spread):,} sampled values")
    if found := sum(map(_mentions_a_person, values)):
        return PersonalColumn("text that names people", f"{found:,} sampled values")
    return None


def _mentions_a_person(text: str) -> bool:
    if "@" in text and _EMAIL.search(text):
        return True
    numbers = re.findall(r"(?<!\d)\d{11}(?!\d)", text, re.ASCII) if " " in text else ()
    return any(map(_is_birth_number, numbers))
