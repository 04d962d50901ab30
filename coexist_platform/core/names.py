"""Column names that Spark, Avro and hudi-rs all accept."""

import hashlib
import re
import unicodedata
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

KEY = "_coexist_key"
SEQUENCE = "_coexist_sequence"
PARTITION = "_coexist_partition"
ROUTER_FIELD = "__dbz__physicalTableIdentifier"
"""What Debezium's topic router adds to a key, unless it is given another name."""

_RESERVED = ("_hoodie_", "_coexist_")
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SPELLINGS = {"æ": "ae", "ø": "oe", "å": "aa", "Æ": "Ae", "Ø": "Oe", "Å": "Aa", "ß": "ss"}


def is_safe(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(name)) and not name.lower().startswith(_RESERVED)


def safe_name(original: str, taken: Collection[str] = ()) -> str:
    """The name itself where possible. A clash, ignoring case as Spark does, gets a suffix."""
    name = original if is_safe(original) else _respell(original)
    while name.lower() in {other.lower() for other in taken}:
        name += "_" + hashlib.sha256(original.encode(errors="replace")).hexdigest()[:6]
    return name


def _respell(original: str) -> str:
    spelled = unicodedata.normalize("NFC", original).translate(str.maketrans(_SPELLINGS))
    letters = (c for c in unicodedata.normalize("NFKD", spelled) if not unicodedata.combining(c))
    name = re.sub(r"[^A-Za-z0-9]+", "_", "".join(letters)).strip("_")
    if not name:
        return "c_" + hashlib.sha256(original.encode(errors="replace")).hexdigest()[:6]
    return name if is_safe(name) else f"c_{name}"


def as_list(written: object) -> object:
    return [written] if isinstance(written, str) else written


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(names)) < len(names):
        raise ValueError("It has the same name twice. Remove one.")
    return names


Names = Annotated[
    tuple[str, ...],
    BeforeValidator(as_list, json_schema_input_type=list[str | int] | str),
    AfterValidator(_distinct),
]


def is_pattern(text: str) -> bool:
    return "*" in text or "?" in text


def matches(pattern: str, name: str) -> bool:
    """`*` stands for any characters and `?` for one. Brackets are text, as names can have them."""
    if not is_pattern(pattern):
        return pattern == name
    return fnmatchcase(name.lower(), pattern.lower().replace("[", "[[]"))
