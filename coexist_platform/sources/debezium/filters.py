"""Debezium's lists of the tables and columns to capture, which are regular expressions."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache

from coexist_platform.project.table_source import TableSource

TABLES, SKIPPED_COLUMNS = "table.include.list", "column.exclude.list"

Wanted = Mapping[str, Collection[str]]
"""Each table, as `schema.name`, with the columns to leave out of it."""


def wanted_by(sources: Iterable[TableSource]) -> dict[str, list[str]]:
    """A column is left out only if every file that reads its table excludes it."""
    wanted: dict[str, list[str]] = {}
    for source in (source for source in sources if source.topic):
        table = ".".join(filter(None, source.relation))
        wanted[table] = [name for name in source.exclude if name in wanted.get(table, [name])]
    return dict(sorted(wanted.items()))


def with_wanted(
    settings: Mapping[str, str], wanted: Wanted, *, only: bool, dropped: Wanted | None = None
) -> dict[str, str]:
    """Adds what the lists lack. Without `only`, a connector that has no list keeps every table.

    It may thus go on sending a dropped table, whose columns stay excluded.
    """
    added = {
        TABLES: [t for t in wanted if not is_listed(settings.get(TABLES, ""), t)],
        SKIPPED_COLUMNS: [
            f"{table}.{column}"
            for table, columns in {**(dropped or {}), **wanted}.items()
            for column in columns
            if sends_column(settings, table, column)
        ],
    }
    # Debezium takes an include list or an exclude list, and not both.
    if settings.get("table.exclude.list") or not (only or settings.get(TABLES)):
        del added[TABLES]
    if settings.get("column.include.list"):
        del added[SKIPPED_COLUMNS]
    return dict(settings) | {
        name: ",".join([*entries(settings.get(name, "")), *map(pattern, names)])
        for name, names in added.items()
        if names
    }


def sends_table(settings: Mapping[str, str], table: str) -> bool:
    return _passes(settings, "table", table)


def sends_column(settings: Mapping[str, str], table: str, column: str) -> bool:
    return _passes(settings, "column", f"{table}.{column}")


def skipped_columns(settings: Mapping[str, str], table: str) -> set[str]:
    """Those that the exclude list names one by one, in lower case."""
    names, prefix = _compiled(settings.get(SKIPPED_COLUMNS, ""))[0], f"{table.lower()}."
    return {name.removeprefix(prefix) for name in names if name.startswith(prefix)}


def _passes(settings: Mapping[str, str], kind: str, name: str) -> bool:
    if included := settings.get(f"{kind}.include.list"):
        return is_listed(included, name)
    return not is_listed(settings.get(f"{kind}.exclude.list", ""), name)


def pattern(name: str) -> str:
    """A regular expression for just this name, fit for lists with commas, colons and semicolons."""
    return re.sub(r"[^\w]", lambda m: "\\." if m[0] == "." else f"\\x{{{ord(m[0]):x}}}", name)


def entries(listed: str) -> list[str]:
    return [entry.strip() for entry in re.split(r"(?<!\\),", listed) if entry.strip()]


def is_listed(listed: str, name: str) -> bool:
    plain, others = _compiled(listed)
    return name.lower() in plain or any(one.fullmatch(name) for one in others)


@lru_cache(maxsize=16)
def _compiled(listed: str) -> tuple[frozenset[str], list[re.Pattern[str]]]:
    """Most entries are for one name, and a list can have thousands."""
    plain, others = set(), []
    for entry in entries(listed):
        with suppress(re.error, ValueError):
            ours = re.sub(r"\\x\{(\w+)}", lambda code: re.escape(chr(int(code[1], 16))), entry)
            if re.fullmatch(r"(\w|\\\.)+", ours):
                plain.add(ours.replace("\\.", ".").lower())
            else:
                others.append(re.compile(ours, re.IGNORECASE))
    return frozenset(plain), others
