"""Finds a name, an address or a number in free text, however it is written, and redacts it.

A phrase is a run of whole words, or one e-mail address, in a canonical form. Every phrase of a text
can be listed, so keyed hashes are enough to tell whether the text mentions a person.
"""

import json
import re
import unicodedata
from collections.abc import Callable, Container, Iterator
from functools import cache, partial
from typing import Any

from coexist_platform.privacy.embedded_ids import parsed_json
from coexist_platform.privacy.kinds import EMAIL_PATTERN

REDACTED = "[erased]"
_GAP = r"\x00-/:-@\[-`{-\x7f\xa0\u2000-\u206f\u3000"
"""What may stand between the words of a phrase: spaces and punctuation."""
IDEOGRAPHS = r"\u3041-\u3096\u30a1-\u30fa\u3400-\u9fff"
"""These are written without spaces, so each counts as a word."""

_MOST_WORDS = 12
_JOINS = re.compile(rf"[{_GAP}]{{0,4}}|[ \t\r\n]+")
_DAY, _MONTH, _YEAR = r"[0-3]?\d", r"(?:0?[1-9]|1[0-2])", r"(?:19|20)\d\d"
_FIGURE = re.compile(
    rf"(?<![\d.,/+-])(?:{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}(?:T\d\d)?"
    rf"|(?:{_DAY}[-/.]{_MONTH}|{_MONTH}/{_DAY})[-/.]{_YEAR}|[0-2]?\d:\d\d(?::\d\d)?"
    r"|\d{1,20}(?:[ ,.]\d{3}){0,6}[.,]\d\d?|0[.,]\d{1,20})(?![.,-]?\d)"
)
"""A date, a time or an amount, whose digits may be those of a telephone number by chance."""
_JSON_SCALAR = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*')

Span = tuple[int, int, str]


def folded(text: str) -> str:
    return unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())


def words_of(text: str) -> list[str]:
    return _word().findall(text)


def phrase(text: str) -> str:
    """The canonical form of a whole value."""
    return (
        folded(text) if EMAIL_PATTERN.fullmatch(text) else _joined([*map(folded, words_of(text))])
    )


def phrases_in(value: Any) -> set[str]:
    """In a text, or in all the texts of an array, a map or a struct."""
    found: set[str] = set()

    def collect(text: str) -> str:
        found.update(one for _, _, one in _spans(text))
        return text

    _with_texts(value, collect)
    return found


def redacted(value: Any, phrases: Container[str]) -> Any:
    return _with_texts(value, partial(_redacted, phrases))


def _redacted(phrases: Container[str], text: str) -> str:
    pieces, reached = [], 0
    for start, end, _ in sorted(span for span in _spans(text) if span[2] in phrases):
        if start >= reached:
            pieces += [text[reached:start], REDACTED]
        reached = max(reached, end)
    return "".join([*pieces, text[reached:]])


def _spans(text: str) -> Iterator[Span]:
    for address in EMAIL_PATTERN.finditer(text) if "@" in text else ():
        yield *address.span(), folded(address[0])
    text = _FIGURE.sub(lambda figure: "§" * len(figure[0]), text)  # Neither a word nor a gap.
    found = list(_word().finditer(text))
    words = [folded(word[0]) for word in found]
    for first, start in enumerate(word.start() for word in found):
        has_plus = text[start - 1 : start] == "+"
        for last in range(first, min(first + _MOST_WORDS, len(found))):
            if last > first and not _JOINS.fullmatch(
                text, found[last - 1].end(), found[last].start()
            ):
                break
            one = _joined(words[first : last + 1])
            yield start - has_plus, found[last].end(), one
            if one.isdigit() and (has_plus or one.startswith("00")):
                for code in (1, 2, 3):  # The number without its country's code.
                    yield start - has_plus, found[last].end(), one.removeprefix("00")[code:]


def _joined(words: list[str]) -> str:
    """A number is the same however its digits are grouped."""
    together = "".join(words)
    return " ".join(words) if together.isalpha() or not re.search(r"\d", together) else together


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """JSON stays JSON, and changes only in the strings and numbers that `change` alters."""
    match value:
        case str() if value.lstrip()[:1] in ("{", "[", '"') and parsed_json(value) is not None:
            return _JSON_SCALAR.sub(lambda scalar: _in_json(scalar[0], change), value)
        case str():
            return change(value)
        case dict():
            return {name: _with_texts(part, change) for name, part in value.items()}
        case list() | tuple():
            return type(value)(_with_texts(part, change) for part in value)
    return value


def _in_json(written: str, change: Callable[[str], str]) -> str:
    new = _with_texts(old := parsed_json(written), change)
    return written if new == old else json.dumps(new, ensure_ascii="\\u" in written)


@cache
def _word() -> re.Pattern[str]:
    """Python's `\\w` leaves out the accents that are characters of their own."""
    marks = "".join(c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c)[0] == "M")
    marks += "\u3099\u309a"
    return re.compile(f"[{IDEOGRAPHS}][{marks}]*|(?:[^\\W_{IDEOGRAPHS}][{marks}]*)+")
