"""Finds the cells that have any of some phrases, at about the speed at which Parquet is decoded.

One automaton runs over a whole column, without its case, spaces and punctuation. That finds every
cell that `phrases_in` would, and a few more, which `phrases_in` then rules out.
"""

import re
import string
from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from ahocorasick_rs import BytesAhoCorasick, Implementation

from coexist_platform.core.column_types import ColumnType
from coexist_platform.core.masks import Numbers, to_mask
from coexist_platform.privacy.phrases import folded, phrases_in

_FEW = 12
"""Up to this many needles, a search for each is quicker than the automaton."""
_END_OF_CELL = b"\xff"
"""No UTF-8 has this byte."""
_LOWER_CASE = bytes(range(256)).lower()
_ASCII_GAPS = bytes(range(128)).translate(None, (string.ascii_letters + string.digits).encode())
_OTHER_GAPS = re.compile("[\u2000-\u206f]")
_JSON_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[bfnrt])")


def has_text(type_: ColumnType) -> bool:
    return type_.kind in ("string", "map") or any(has_text(part) for _, part in type_.children)


class Prefilter:
    def __init__(self, phrases: Collection[str]) -> None:
        self._phrases = set(phrases)
        needles = {_bare(_folded(phrase)) for phrase in phrases}
        self._automaton = BytesAhoCorasick(list(needles), implementation=Implementation.DFA)
        self._shortest = min(map(len, needles))
        self._few = needles if len(needles) <= _FEW else set()
        self._few = {one for one in self._few if not any(o in one for o in self._few - {one})}

    def phrases_in(self, cell: object) -> set[str]:
        return phrases_in(cell) & self._phrases

    def rows(self, cells: pa.ChunkedArray) -> Numbers:
        array = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
        likely = np.unique(self._likely(array)).tolist()
        return np.array([row for row in likely if self.phrases_in(array[row].as_py())], np.int64)

    def _likely(self, cells: pa.Array) -> Numbers:
        if pa.types.is_string(cells.type):
            return self._among_texts(cells)
        if pa.types.is_map(cells.type):
            entries = pa.struct([cells.type.key_field, cells.type.item_field])
            cells = cells.cast(pa.list_(pa.field("entries", entries, nullable=False)))
        if pa.types.is_list(cells.type):
            is_there = np.flatnonzero(to_mask(cells.is_valid()))
            parents = pc.list_parent_indices(cells := cells.take(is_there)).to_numpy()
            return np.asarray(is_there[parents[self._likely(cells.flatten())]])
        fields = cells.flatten() if pa.types.is_struct(cells.type) else ()
        return np.concatenate([np.empty(0, np.int64), *map(self._likely, fields)])

    def _among_texts(self, texts: pa.StringArray) -> Numbers:
        content = _content(texts)
        if content.isascii() and b"\\" not in content:
            is_long = (pc.max(pc.binary_length(texts)).as_py() or 0) >= self._shortest
            is_any = is_long and self._may_be_in(content)
            return self._among_plain(texts) if is_any else np.empty(0, np.int64)
        is_plain = pc.and_not(pc.string_is_ascii(texts), pc.match_substring(texts, "\\"))
        plain, others = (np.flatnonzero(to_mask(mask)) for mask in (is_plain, pc.invert(is_plain)))
        joined = _END_OF_CELL.join(map(_folded, _unescaped(texts.take(others).to_pylist())))
        return np.append(plain[self._among_plain(texts.take(plain))], others[self._cells(joined)])

    def _may_be_in(self, content: bytes) -> bool:
        bare = _bare(content) if self._few else b""
        return not self._few or any(needle in bare for needle in self._few)

    def _among_plain(self, texts: pa.StringArray) -> Numbers:
        cells = texts.cast(pa.binary()).fill_null(b"")
        return self._cells(_content(pc.binary_join_element_wise(cells, b"", _END_OF_CELL)))

    def _cells(self, joined: bytes) -> Numbers:
        found = self._automaton.find_matches_as_indexes(bare := _bare(joined))
        ends = np.flatnonzero(np.frombuffer(bare, np.uint8) == ord(_END_OF_CELL))
        return ends.searchsorted(np.array([start for _, start, _ in found], np.int64))


def _content(texts: pa.Array) -> bytes:
    """All the values, with nothing between them."""
    _, offsets, data = texts.buffers()
    if not (len(texts) and data):
        return b""
    start, end = np.frombuffer(offsets, np.int32)[[texts.offset, texts.offset + len(texts)]]
    return bytes(data.slice(start, end - start).to_pybytes())


def _bare(content: bytes) -> bytes:
    return content.translate(_LOWER_CASE, _ASCII_GAPS)


def _folded(text: str) -> bytes:
    return _OTHER_GAPS.sub("", folded(text)).encode()


def _unescaped(texts: Iterable[str]) -> Iterable[str]:
    """A text with a backslash may be JSON or not, so it is searched both ways."""
    for text in texts:
        plain = _JSON_ESCAPE.sub(_character, text) if "\\" in text else ""
        yield (
            text + plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            if plain
            else text
        )


def _character(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else " "
