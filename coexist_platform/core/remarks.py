"""Says once what is true of many tables."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

MANY_TABLES = 12
"""Beyond this, a command leaves out the lines that need no attention."""


def some_of(names: Sequence[str], most: int = 6) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def in_general(table: str, text: str) -> str:
    return re.sub(rf"\b{re.escape(table)}\b", "TABLE", text)


def by_text(remarks: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Takes tables with a text each. Texts that differ only by the table's name count as one."""
    exact: dict[str, list[str]] = defaultdict(list)
    for table, text in remarks:
        exact[text].append(table)
    alike: dict[str, list[str]] = defaultdict(list)
    for text, (first, *others) in exact.items():
        alike[text if others else in_general(first, text)].append(text)
    return {
        general if texts[1:] else texts[0]: [table for text in texts for table in exact[text]]
        for general, texts in alike.items()
    }
