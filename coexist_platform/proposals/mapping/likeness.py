"""How alike two columns are: by name, by type, and by the values that they hold."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

from coexist_platform.core.column_types import ColumnType
from coexist_platform.core.words import ID_WORDS, noun, singular, words
from coexist_platform.sources.databases.catalogue import Kind

Values = Sequence[str | None]

_SAME_MEANING = (
    "name title navn",
    "email mail epost",
    "phone telephone tel telefon tlf",
    "city town sted poststed",
    "zip postcode postalcode postnummer",
    "country land",
    "street gate",
    "quantity qty antall",
    " ".join(ID_WORDS),
)
_MEANING = {word: group.split()[0] for group in _SAME_MEANING for word in group.split()}
_TRUTHS = {"t": "1", "true": "1", "f": "0", "false": "0"}
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[t ](\d\d:\d\d:\d\d)(?:\.\d+)?(?:z|\+00(?::00)?)?")


def name_likeness(ours: str, theirs: str, tables: Sequence[str]) -> float:
    """1 for the same words. A table's own name in a column's, as in `customer_name`, is ignored."""
    idle = {word for table in tables for word in noun(table).split("_")}

    def meant(name: str) -> set[str]:
        joined = "".join(found := words(name))
        said = {
            _MEANING.get(w, w) for w in map(singular, [joined] if joined in _MEANING else found)
        }
        return said - idle or said

    one, other = meant(ours), meant(theirs)
    return len(one & other) / len(one | other) if one | other else 0


def can_hold(type_: ColumnType, kind: Kind) -> bool:
    if type_.kind in ("string", "decimal_text"):
        return kind == "text" if type_.kind == "string" else kind in ("whole", "number")
    if type_.kind in ("int", "long"):
        return kind == "whole"
    if type_.kind in ("decimal", "float", "double"):
        return kind in ("whole", "number")
    return kind == ("time" if type_.kind.startswith(("date", "timestamp")) else "other")


def comparable(text: str | None, kind: Kind) -> str | None:
    """One spelling for each value, however its database prints it."""
    if not (text := (text or "").strip().casefold()):
        return None
    if kind in ("whole", "number"):
        with suppress(InvalidOperation):
            return f"{Decimal(text).normalize():f}"
    if kind == "time" and (time := _TIME.fullmatch(text)):
        return " ".join(time.groups())
    return _TRUTHS.get(text, text) if kind == "other" else text


class Agreement(NamedTuple):
    """Of two columns, over rows that have been paired, and in which both have a value."""

    equal: int
    compared: int
    distinct: int
    """How many different values the equal ones are."""

    @classmethod
    def of(cls, ours: Values, theirs: Values) -> "Agreement":
        pairs = [pair for pair in zip(ours, theirs, strict=True) if None not in pair]
        equal = [one for one, other in pairs if one == other]
        return cls(len(equal), len(pairs), len(set(equal)))

    @property
    def share(self) -> float:
        return self.equal / self.compared if self.compared else 0

    def __str__(self) -> str:
        return f"equal in {self.equal:,} of {self.compared:,} rows"
