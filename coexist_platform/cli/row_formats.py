"""Rows as JSON lines, CSV or aligned columns."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from coexist_platform.cli.terminal import grid, write
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.values import to_json, to_text

Rows = Iterable[Sequence[Any]]

_NUMERIC = ("int", "long", "float", "double", "decimal", "decimal_text")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_ONLY_DIGITS = re.compile(r"[+-][\d .,]*")
_WIDEST_CELL = 60


def write_jsonl(columns: Sequence[Column], rows: Rows, table: str | None = None) -> None:
    """With a table's name, each line says whose row it holds."""
    for row in rows:
        line = {c.name: to_json(value, c.type) for c, value in zip(columns, row, strict=True)}
        line = {"table": table, "row": line} if table else line
        sys.stdout.write(json.dumps(line, ensure_ascii=False) + "\n")


def write_csv(columns: Sequence[Column], rows: Rows, *, verbatim: bool) -> None:
    sys.stdout.write(",".join(column.name for column in columns) + "\n")
    for row in rows:
        cells = (_csv_cell(value, c, verbatim) for c, value in zip(columns, row, strict=True))
        sys.stdout.write(",".join(cells) + "\n")


def _csv_cell(value: Any, column: Column, verbatim: bool) -> str:
    """Null is an empty cell and empty text a quoted one, which Python's csv cannot tell apart."""
    if value is None:
        return ""
    text = to_text(value, column.type)
    is_formula = _FORMULA.match(text) and not _ONLY_DIGITS.fullmatch(text)
    if is_formula and column.type.kind == "string" and not verbatim:
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if re.search(r'^$|[",;\r\n]', text) else text


def write_table(columns: Sequence[Column], rows: Rows, widest: int | None = _WIDEST_CELL) -> None:
    cells = [
        [_short(value, c, widest) for c, value in zip(columns, row, strict=True)] for row in rows
    ]
    numeric = [number for number, column in enumerate(columns) if column.type.kind in _NUMERIC]
    write(grid([column.name for column in columns], cells, right=numeric))


def _short(value: Any, column: Column, widest: int | None) -> str:
    text = "null" if value is None else to_text(value, column.type)
    return text if widest is None or len(text) <= widest else text[: widest - 1] + "…"
