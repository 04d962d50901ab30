"""The `personal_data` and `legal_hold` sections of a table file."""

import json
import re
from calendar import monthrange
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

from coexist_platform.core.frozen import Frozen
from coexist_platform.core.names import Names
from coexist_platform.core.units import count

IdKind = Literal["code", "phone", "identity_number"]

_TERM = re.compile(r"\s*(\d{1,4}(?:\.\d+)?)\s*(y|years?|months?|d|days?)\s*")


class Term(NamedTuple):
    """Laws count in calendar months, which have no fixed length."""

    months: int
    days: int

    @property
    def longest(self) -> timedelta:
        """No stretch of the calendar with this many months and days is longer."""
        years, months = divmod(self.months, 12)
        return timedelta(days=365 * years + (years + 3) // 4 + 31 * months + self.days)

    def written(self) -> str:
        if self.months % 12:
            return count(self.months, "month").replace(",", "")
        amount, unit = (self.months // 12, "year") if self.months else (self.days, "day")
        return count(amount, unit).replace(",", "")


def _term(written: object) -> Term:
    if match := _TERM.fullmatch(str(written).lower()):
        amount, unit = float(match[1]), match[2][0]
        months, days = amount * {"y": 12, "m": 1, "d": 0}[unit], amount * (unit == "d")
        if months.is_integer() and days.is_integer():
            return Term(int(months), int(days))
    raise ValueError("Write years, months or days, such as `5 years` or `42 months`.")


WrittenTerm = Annotated[
    Term, BeforeValidator(_term, json_schema_input_type=str), PlainSerializer(Term.written)
]


def _day_of_year(written: str) -> str:
    with suppress(ValueError):
        return date.fromisoformat(f"2024-{written}").isoformat()[5:]
    raise ValueError('Write the month and the day, such as `"12-31"`.')


def _subject(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,99}", name):
        raise ValueError("Name the kind of person in one word, such as `customer`.")
    return name


def _values(written: object) -> object:
    listed = written if isinstance(written, list | tuple) else [written]
    return [str(one).lower() if isinstance(one, bool) else one for one in listed]


_Values = Annotated[
    tuple[str, ...],
    Field(min_length=1),
    BeforeValidator(_values, json_schema_input_type=list[str | int | bool] | str | int | bool),
]


class PersonalData(Frozen):
    subject: Annotated[str, AfterValidator(_subject)]
    by: Annotated[Names, Field(min_length=1)]
    """The columns that hold the person's id, or else the key of a row in `through`."""
    through: str | None = None
    blank: Names = ()
    """The columns that erasure empties. With none, it deletes the row."""
    own_record: bool = False
    """The row is the subject's own record, and still is if `by` (say, an e-mail) changes."""
    id_kind: IdKind | None = None
    """Which spellings are one id. By default the names of the columns and each value decide."""
    where: dict[str, _Values] = Field(default_factory=dict)
    """`by` refers to the subject only in rows with these values, such as a model's name."""
    prefix: str = ""
    """The text before the id, as in `party.party,42`."""
    json_path: str = ""
    """The keys, parted by dots, that lead to the id. Every element of an array counts."""
    held_with_parent: bool = True
    blank_if_held: Names = ()
    identifiers: Names | None = None
    """The columns whose values are searched for as mentions. By default they are recognised."""

    @property
    def is_embedded(self) -> bool:
        """Whether the id is only a part of its column's text."""
        return bool(self.prefix or self.json_path)

    @property
    def is_plain(self) -> bool:
        """Whether `by` is the subject's id and nothing else, in every row."""
        return not (self.through or self.is_embedded or self.where)

    @property
    def link(self) -> str:
        """Equal for two rules that tell in the same way whose a row is."""
        return json.dumps([self.subject, self.by, self.where, self.prefix, self.json_path])

    def is_home_in(self, key: Sequence[str]) -> bool:
        """Whether, in a table with that key, the row is the person's own record."""
        return self.own_record or (self.is_plain and self.by == tuple(key))

    @property
    def telling(self) -> tuple[str, ...]:
        """The columns that say whose a row is."""
        return (*self.by, *self.where)


def one_or_more(written: object) -> object:
    return [written] if isinstance(written, dict) else written


class LegalHold(Frozen):
    column: str = Field(alias="from")
    term: WrittenTerm = Field(alias="for")
    year_ends: Annotated[str, AfterValidator(_day_of_year)] | None = None
    """If given, the term runs from the end of that financial year."""
    basis: Annotated[str, Field(min_length=1)]

    def last_day(self, dated: date) -> date:
        """The last day of the legal hold on a row with that date."""
        try:
            start = self._year_end(dated)
            year, month = divmod(start.year * 12 + start.month - 1 + self.term.months, 12)
            is_month_end = start.day == monthrange(start.year, start.month)[1]
            end = _day_in(year, month + 1, 31 if is_month_end else start.day)
            return end + timedelta(days=self.term.days)
        except (OverflowError, ValueError):
            return date.max

    def _year_end(self, dated: date) -> date:
        if self.year_ends is None:
            return dated
        month, day = map(int, self.year_ends.split("-"))
        day = 29 if (month, day) == (2, 28) else day
        end = _day_in(dated.year, month, day)
        return end if dated <= end else _day_in(dated.year + 1, month, day)


def _day_in(year: int, month: int, day: int) -> date:
    return date(year, month, min(day, monthrange(year, month)[1]))
