"""Takes ids out of text: from after a prefix, as in `party.party,42`, and from JSON."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.masks import Numbers, to_mask
from coexist_platform.project.personal_data import PersonalData


def embedded_ids(texts: pa.ChunkedArray, rule: PersonalData) -> tuple[Numbers, pa.ChunkedArray]:
    """The ids, and the row that each is in. A row may have several."""
    numbers = np.arange(len(texts))
    if rule.json_path:
        numbers, texts = _in_json(texts, rule.json_path.split("."))
    if rule.prefix:
        has_prefix = to_mask(pc.starts_with(texts, rule.prefix))
        numbers = numbers[has_prefix]
        texts = pc.utf8_slice_codeunits(texts.filter(has_prefix), len(rule.prefix))
    return numbers, pc.utf8_trim(texts, " ")


def parsed_json(text: str | None) -> Any:
    """With its numbers as they are written. None if it is not JSON."""
    try:
        return json.loads(text or "", parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return None


def _in_json(texts: pa.ChunkedArray, path: Sequence[str]) -> tuple[Numbers, pa.ChunkedArray]:
    # A key can be written with escapes.
    may_have = pc.or_(pc.match_substring(texts, path[-1]), pc.match_substring(texts, "\\"))
    rows = np.flatnonzero(to_mask(may_have))
    documents = zip(rows.tolist(), map(parsed_json, texts.take(rows).to_pylist()), strict=True)
    found = [(row, value) for row, document in documents for value in _at(document, path)]
    ids = [value.encode(errors="replace") for _, value in found]
    return np.array([row for row, _ in found], np.int64), pa.chunked_array([ids], pa.string())


def _at(node: Any, path: Sequence[str]) -> Iterator[str]:
    if isinstance(node, list):
        for element in node:
            yield from _at(element, path)
    elif path and isinstance(node, dict):
        yield from _at(node.get(path[0]), path[1:])
    elif not path and isinstance(node, str):
        yield node
