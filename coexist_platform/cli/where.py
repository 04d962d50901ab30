"""The tests that --where takes. Whatever looks like more SQL than that is refused."""

import re

from coexist_platform.core.errors import UsageError

_NULL_TEST = re.compile(r"([^=<>]+?)\s+is\s+(not\s+)?null", re.IGNORECASE)
_COMPARISON = re.compile(r"([^=<>]+?)\s*(==|!=|<>|<=|>=|=|<|>)\s*(.*)", re.DOTALL)
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_AMBIGUOUS = re.compile(r"""^[=<>!'"]|^null$|\s(and|or)\s""", re.IGNORECASE)


def parse_test(test: str) -> tuple[str, str, str | None]:
    if match := _NULL_TEST.fullmatch(test.strip()):
        return match[1], "!=" if match[2] else "=", None
    if match := _COMPARISON.fullmatch(test.strip()):
        column, comparison, value = match[1], match[2].replace("<>", "!="), match[3]
        if _QUOTED.fullmatch(value):
            return column, comparison, value[1:-1]
        if not _AMBIGUOUS.search(value):
            return column, comparison, value
    remedy = (
        'Write a column, one of = != < <= > >= and a value, in quotes if need be; or "COLUMN is '
        '[not] null". Repeat --where for each test.'
    )
    raise UsageError("--where", "That is no test.", remedy)
