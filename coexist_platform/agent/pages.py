"""Keeps each answer small enough for an agent to read."""

from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Any

from pydantic import Field

from coexist_platform.core.plain import as_json

Offset = Annotated[int, Field(ge=0, le=10**9, description="An earlier answer's `next_offset`.")]
Answer = dict[str, Any]
MOST_ITEMS, MOST_CHARACTERS, LONGEST_TEXT = 200, 40_000, 4000


def page(items: Iterable[Any], offset: int) -> Answer:
    """`next_offset` is null on the last page."""
    taken, size = list[Any](), 0
    for item in map(bounded, islice(items, offset, None)):
        size += len(str(item))
        if taken and (len(taken) == MOST_ITEMS or size > MOST_CHARACTERS):
            return {"items": taken, "next_offset": offset + len(taken)}
        taken.append(item)
    return {"items": taken, "next_offset": None}


def text_page(text: str, offset: int) -> Answer:
    end = offset + MOST_CHARACTERS
    return {"text": text[offset:end], "next_offset": end if end < len(text) else None}


def bounded(value: Any) -> Any:
    """As JSON has it, with what is too long cut, and marked as cut."""
    if isinstance(value, str):
        return value if len(value) <= LONGEST_TEXT else f"{value[:LONGEST_TEXT]}… (cut)"
    if isinstance(value, dict):
        return {str(name): bounded(part) for name, part in islice(value.items(), 10 * MOST_ITEMS)}
    if isinstance(value, list | tuple):
        most = 10 * MOST_ITEMS
        return [*map(bounded, value[:most]), *["… (cut)"] * (len(value) > most)]
    return value if isinstance(value, bool | int | float | None) else bounded(as_json(value))
