"""Parses data subjects' ids from arguments or a file. Errors never quote an id."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, filterfalse, islice, product
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from coexist_platform.core.errors import BadRecord, UsageError, unreadable
from coexist_platform.core.keys import key_text
from coexist_platform.core.text import decode_text, without_code_fences
from coexist_platform.core.values import exact_number
from coexist_platform.erasure.subjects import subject_tables
from coexist_platform.ledger.suppressions import SuppressedKey
from coexist_platform.privacy.rules import id_scope
from coexist_platform.privacy.spelling import canonical, id_kinds
from coexist_platform.project.project import Project

if TYPE_CHECKING:
    from _csv import Reader

_MOST_TITLES = 5
_Given = tuple[str, tuple[str, ...]]
"""An id's place and parts."""


@dataclass(frozen=True, repr=False)
class PersonId:
    place: str
    """Where the id was given, such as a file and line, for error messages."""
    parts: tuple[str, ...]
    canonical: tuple[str, ...]
    """The spelling that stands for all of this id's."""

    def listings(self, subject: str, erasure: int) -> Iterator[SuppressedKey]:
        """A suppression key for each way a table could store the id. The first is as text."""
        for parts in dict.fromkeys([self.parts, self.canonical]):
            yield from _listings(parts, subject, erasure)


def _listings(parts: Sequence[str], subject: str, erasure: int) -> Iterator[SuppressedKey]:
    for readings in product(*map(_readings, parts)):
        scope = id_scope(subject, (is_number for is_number, _ in readings))
        yield SuppressedKey(scope, "|".join(key_text(text) for _, text in readings), erasure)


def _readings(part: str) -> list[tuple[bool, str]]:
    """Each says whether it is a number."""
    readings = [(False, part)]
    with suppress(BadRecord):
        if part.isascii() and "_" not in part:
            digits = format(exact_number(part), "f")
            readings.append((True, digits.rstrip("0").rstrip(".") if "." in digits else digits))
    return readings


def _people(project: Project, subject: str, given: Sequence[_Given]) -> list[PersonId]:
    kinds, columns = id_kinds(project, subject), zip(*(parts for _, parts in given), strict=True)
    respelled = (
        canonical(pa.chunked_array([texts], pa.string()), kinds.get(n)).to_pylist()
        for n, texts in enumerate(columns)
    )
    spellings = zip(*respelled, strict=True)
    return [PersonId(*one, spelling) for one, spelling in zip(given, spellings, strict=True)]


def given_ids(project: Project, subject: str, ids: Iterable[object]) -> list[PersonId]:
    """Parses ids. A composite id is a sequence, or comma-separated text."""
    width = len(_id_columns(project, subject)[0])

    def read(place: str, one: object) -> _Given:
        if isinstance(one, tuple | list):
            return _checked(place, one, width)
        return _checked(
            place,
            _next_cells(place, _reader([str(one).strip(" ")], ",")) if width > 1 else [one],
            width,
        )

    return _people(project, subject, [read(f"Id {n}", one) for n, one in enumerate(ids, start=1)])


def ids_in_file(project: Project, subject: str, path: Path) -> list[PersonId]:
    """Reads one id per line. With a header that names the id's columns, others are allowed."""
    try:
        text = without_code_fences(decode_text(path.read_bytes()))
    except OSError as error:
        raise unreadable(path, error) from None
    if "\0" in text:
        raise UsageError(str(path), "This is not text.", "Save it as CSV, or one id on each line.")
    cells = list(_records(path.name, text))
    names = _id_columns(project, subject)
    headers = [*names, (subject,)]
    # A spreadsheet may have a title, in one cell of each row, above a header of several.
    first = next((n for n, (_, row) in enumerate(cells) if sum(map(bool, row)) > 1), 0)
    if 0 < first <= _MOST_TITLES and _chosen_by_header(*cells[first], headers):
        cells = cells[first:]
    chosen = _chosen_by_header(*cells[0], headers) if cells else None
    rows, width = cells[bool(chosen) :], len(names[0])
    return _people(project, subject, [_checked(at, _cells(row, chosen), width) for at, row in rows])


def _records(name: str, text: str) -> Iterator[tuple[str, list[str]]]:
    """Yields each CSV record with its file and line. A quoted cell may span lines."""
    lines, start = text.split("\n"), 0
    top = list(islice(filterfalse(_is_passed_over, lines), _MOST_TITLES + 1))
    delimiter = max(",;\t", key=re.sub(r'"[^"]*("|$)', "", "\n".join(top)).count)
    rest, has_columns = iter(lines), False
    for line in rest:
        start += 1
        # Once a record has had several columns, a line that starts with "# " is data.
        if not has_columns and _is_passed_over(line):
            continue
        place, continued = f"{name}, line {start}", (f"{more}\n" for more in rest)
        reader = _reader(chain([line.strip(" ") + "\n"], continued), delimiter)
        cells = _next_cells(place, reader)
        start += reader.line_num - 1
        has_columns |= sum(map(bool, cells)) > 1
        if any(cells):
            yield place, cells


def _is_passed_over(line: str) -> bool:
    return not line.strip(" \t,;\xa0") or line.startswith(("# ", "sep="))


def _reader(lines: Iterable[str], delimiter: str) -> "Reader":
    # Strict, or an unclosed quote would swallow the ids after it.
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def _next_cells(place: str, reader: Iterator[list[str]]) -> list[str]:
    try:
        return [cell.strip() for cell in next(reader, [])]
    except csv.Error:
        remedy = "Nobody was erased. Close each quote just before a separator or the line's end."
        raise UsageError(place, "This is not an id, nor a CSV record.", remedy) from None


def _chosen_by_header(
    place: str, cells: Sequence[str], names: Iterable[Sequence[str]]
) -> list[int] | None:
    """The id's column positions. Among other columns, `id` is ambiguous and is refused."""

    def plain(name: str) -> str:
        return "".join(filter(str.isalnum, name.casefold()))

    header = list(map(plain, cells))
    if list(filter(None, header)) == ["id"]:
        return [header.index("id")]
    fitting = {
        tuple(header.index(plain(name)) for name in columns)
        for columns in names
        if all(plain(name) in header for name in columns) and list(map(plain, columns)) != ["id"]
    }
    if len(fitting) > 1 or ("id" in header and not fitting):
        cause = "More than one column could hold the ids."
        raise UsageError(place, cause, "Nobody was erased. Keep only the right one.")
    return list(fitting.pop()) if fitting else None


def _cells(cells: list[str], chosen: Sequence[int] | None) -> list[str]:
    if chosen:
        return [cells[n] if n < len(cells) else "" for n in chosen]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _checked(place: str, parts: Sequence[object], width: int) -> _Given:
    texts = tuple("" if part is None else str(part).rstrip(" ") for part in parts)
    if len(texts) != width or not all(text.strip() and text.isprintable() for text in texts):
        shape = "one value" if width == 1 else f"{width} values, parted by commas"
        remedy = "In a file with other columns too, name the id's in a header."
        raise UsageError(place, f"An id is {shape}.", f"Nobody was erased. {remedy}")
    return place, texts


def _id_columns(project: Project, subject: str) -> list[tuple[str, ...]]:
    specs = subject_tables(project, subject)
    direct = [(s, rule.by) for s in specs for rule in s.rules_for(subject) if not rule.through]
    for spec, columns in direct:
        if len(columns) != len(direct[0][1]):
            other = direct[0][0].file
            cause = f"Its `by` for a {subject} has more or fewer columns than that in {other}."
            raise UsageError(spec.file, cause, "Give both the columns of the same id.")
    return [columns for _, columns in direct]
