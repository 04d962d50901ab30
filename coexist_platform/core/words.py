"""Splits table and column names into words, normalizing case and spelling."""

import re
from functools import cache

from coexist_platform.core.names import safe_name

ID_WORDS = ("id", "no", "nr", "num", "number", "nummer", "code", "kode", "key")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_PLURALS = {"people": "person", "ansatte": "ansatt", "medlemmer": "medlem", "kunder": "kunde"}
_PLURALS |= {"brukere": "bruker", "selgere": "selger", "kontakter": "kontakt", "ordrer": "ordre"}
_PLURALS |= {"personer": "person", "pasienter": "pasient", "leverandorer": "leverandor"}
_PLURALS |= {
    "fakturaer": "faktura",
    "kontaktpersoner": "kontaktperson",
    "medarbeidere": "medarbeider",
}


def words(name: str) -> list[str]:
    """`Fødselsnummer`, `foedselsnummer` and `FODSELSNUMMER` come out the same."""
    if name.isupper():
        name = name.lower()
    found = (word.lower() for word in _WORD.findall(safe_name(name)))
    return [re.sub(r"(?<=[^h])oe", "o", word).replace("aa", "a") for word in found]


@cache
def folded(name: str) -> str:
    return "".join(words(name))


def singular(word: str) -> str:
    if word in _PLURALS:
        return _PLURALS[word]
    return re.sub(r"(?<=ss)es$|(?<=[^su])s$", "", re.sub(r"ies$", "y", word))


@cache
def noun(table: str) -> str:
    """The singular noun for a table's row, such as `order_line` for `order_lines`."""
    parts = [word for word in words(table) if word not in ("tbl", "t") and not word.isdigit()]
    return "_".join([*parts[:-1], *map(singular, parts[-1:])]) or "row"


def names_for_id(table: str) -> set[str]:
    """Likely names for the table's id column, without separators, such as `customerid`."""
    row = noun(table).replace("_", "")
    return {row + ending for ending in ("", *ID_WORDS)}
