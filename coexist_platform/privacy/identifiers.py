"""Takes the values that identify a person out of a row: name, e-mail address and numbers."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import phonenumbers

from coexist_platform.core.checkpoint import Column
from coexist_platform.core.column_types import STRING
from coexist_platform.core.words import folded, words
from coexist_platform.privacy import kinds
from coexist_platform.privacy.matching import SubjectMatcher
from coexist_platform.privacy.phrases import phrase, words_of
from coexist_platform.privacy.rules import Rule, declared_column

_NUMBERS = (kinds.PHONE, kinds.NATIONAL_ID, kinds.ACCOUNT)
# Each is matched with a column's words, run together.
_FULL_NAME = r"(full|fullt|display|complete|legal|person|kunde|{subject})(name|navn)"
_ANY_NAME = re.compile(r"name|navn|nom|name1")
_FIRST_NAME = re.compile(r".*(firstname|givenname|fornavn|vorname|namefirst)")
_LAST_NAME = re.compile(r".*(lastname|familyname|surname|etternavn|nachname|namelast)")
_ANY_VALUE = re.compile(r"(value|verdi|code|number|nummer|no|nr)(compact)?")
_TABLE_OF_NUMBERS = re.compile(r"[ck]onta[ck]t|identif|phone|telefon|bank|passport")
_FEWEST_CHARACTERS = 7
_PLAIN_WORDS: tuple[str, ...] = (
    "e",
    "address",
    "full",
    "name",
    "navn",
    "value",
    "code",
    "compact",
    "number",
    "no",
)
_PLAIN_WORDS += ("nr", "id", "national", "home", "work", "private", "bank", "account")
_LONGEST = 320
_DECLARED = "whatever a table file names"


class Identifier(NamedTuple):
    columns: tuple[str, ...]
    written: str
    phrases: frozenset[str]
    """The ways in which a text may have it."""
    is_certain: bool
    """False in a column such as an order's `ship_email`, which may have a friend's address."""


class Identifiers:
    """In the rows that one rule gives to a person."""

    def __init__(self, matcher: SubjectMatcher, rule: Rule) -> None:
        self.rule = rule
        declared, checkpoint = rule.declared.identifiers, matcher.checkpoint
        if declared is None:
            columns = [c for c in checkpoint.columns if _is_theirs(matcher, rule, c)]
        else:
            columns = [declared_column(matcher.spec, checkpoint, name) for name in declared]
        self._table = folded(matcher.spec.name)
        self._kinds = {column.name: self._kind(column) for column in columns}
        self.columns = [
            c
            for c in columns
            if c.type == STRING or (c.type.kind in ("int", "long") and self._kinds[c.name])
        ]
        has_names = rule.is_own_record or declared is not None
        names = [column.name for column in self.columns if has_names and column.type == STRING]
        halves = [[n for n in names if p.fullmatch(folded(n))] for p in (_FIRST_NAME, _LAST_NAME)]
        self.split_name = (halves[0][0], halves[1][0]) if all(halves) else ()
        """The columns with a first and a last name, if there are both."""

    def of(self, row: Mapping[str, Any]) -> Iterator[Identifier]:
        for name in (c.name for c in self.columns if c.name not in self.split_name):
            written = "" if row[name] is None else str(row[name])
            if isinstance(row[name], int) and self._kinds[name] == kinds.NATIONAL_ID:
                kind: str | None = kinds.PHONE  # It may have lost a leading zero, as those do.
            else:
                kind = self._kinds[name]
            if phrases := phrases_for(written, kind):
                yield Identifier((name,), written, phrases, self._is_certain(name))
        if self.split_name and all(row[name] for name in self.split_name):
            written = " ".join(row[name] for name in self.split_name)
            if phrases := phrases_for(written, kinds.NAME):
                yield Identifier(self.split_name, written, phrases, is_certain=True)

    def _is_certain(self, column: str) -> bool:
        rule = self.rule
        is_named = rule.declared.identifiers or column in (*rule.blank, *rule.declared.by)
        is_plain = all(
            word in (*_PLAIN_WORDS, *words(rule.subject)) or kinds.kind_by_name(word)
            for word in words(column)
        )
        return bool(rule.is_own_record or is_named or is_plain)

    def _kind(self, column: Column) -> str | None:
        """None leaves it to each value's own shape."""
        name, rule = folded(column.source_name), self.rule
        if (by_name := kinds.kind_by_name(column.source_name)) in (*_NUMBERS, kinds.EMAIL):
            return by_name
        if rule.declared.identifiers:
            return _DECLARED
        is_name = re.fullmatch(_FULL_NAME.format(subject=folded(rule.subject)), name)
        if is_name or (rule.is_own_record and _ANY_NAME.fullmatch(name)):
            return kinds.NAME
        is_listed = _ANY_VALUE.fullmatch(name) and _TABLE_OF_NUMBERS.search(self._table)
        return kinds.PHONE if is_listed and column.type == STRING else None


def phrases_for(written: str, kind: str | None) -> frozenset[str]:
    """None if the value is not distinctive, as a first name or a short number is not."""
    if len(written := written.strip()) > _LONGEST:
        return frozenset()
    if (kind and "@" in written) or kinds.EMAIL_PATTERN.fullmatch(written):
        return frozenset(map(phrase, kinds.EMAIL_PATTERN.findall(written)))
    if kind != kinds.PHONE:
        kind = kinds.kind_by_value(written) or kind
    if kind in (None, kinds.EMAIL):
        return frozenset()
    whole, parts = phrase(written), words_of(written)
    is_spelled_out = sum(len(word) > 1 or not word.isascii() for word in parts) > 1
    if kind in (kinds.NAME, _DECLARED) and is_spelled_out and not whole.isdigit():
        turned = ([parts[-1], *parts[:-1]], [*parts[1:], parts[0]])  # As in "Nordmann, Kari".
        return frozenset([whole, *(phrase(" ".join(one)) for one in turned)])
    if kind == _DECLARED and len(whole) >= _FEWEST_CHARACTERS and not whole.isdigit():
        return frozenset([whole])
    forms = {
        whole,
        *(_national_forms(written, whole) if kind == kinds.PHONE and whole.isdigit() else ()),
    }
    return frozenset(filter(_is_long_number, forms))


def _national_forms(written: str, digits: str) -> set[str]:
    national = digits.lstrip("0")
    if written.lstrip("( ").startswith(("+", "00")):
        with suppress(phonenumbers.NumberParseException):
            national = phonenumbers.national_significant_number(phonenumbers.parse(f"+{national}"))
    return {national, f"0{national}"} if len(national) >= _FEWEST_CHARACTERS else set()


def _is_long_number(text: str) -> bool:
    """An identity number may have letters. One digit repeated stands in for a missing one."""
    is_long = len(text) >= _FEWEST_CHARACTERS and len(set(text)) > 1
    return is_long and any(map(str.isdigit, text))


def _is_theirs(matcher: SubjectMatcher, rule: Rule, column: Column) -> bool:
    if rule.blank:
        return column.name in rule.blank
    others = (other for other in matcher.rules if other is not rule)
    return column in rule.by or not any(column.name in o.blank or column in o.by for o in others)
