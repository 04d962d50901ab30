"""People's ids, as they are typed or saved in a file. No error here repeats one."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import pyarrow as pa

from coexist_platform.erasure.subjects import subject_tables
from coexist_platform.ingest.personal_columns import id_scope
from coexist_platform.ledger.suppressions import Listed
from coexist_platform.model.checkpoint import Column
from coexist_platform.model.column_types import STRING, ColumnType
from coexist_platform.model.errors import BadRecord, UsageError, unreadable
from coexist_platform.model.keys import record_keys
from coexist_platform.model.project import Project
from coexist_platform.model.text import decode_text
from coexist_platform.model.values import exact_number

_NUMBER = ColumnType("decimal_text")


@dataclass(frozen=True, repr=False)
class PersonId:
    place: str
    """Where it was given."""
    parts: tuple[str, ...]

    def listings(self, subject: str, erasure: int) -> Iterator[Listed]:
        """One for each way that a table might store it, today or later. The first is as text."""
        for readings in product(*map(_readings, self.parts)):
            columns = [
                Column(name=str(n), type=type_, source_name="")
                for n, (type_, _) in enumerate(readings)
            ]
            row = pa.table({c.name: [text] for c, (_, text) in zip(columns, readings, strict=True)})
            scope = id_scope(subject, (column.type == _NUMBER for column in columns))
            yield Listed(scope, record_keys(row, columns)[0].as_py(), erasure)


def _readings(part: str) -> list[tuple[ColumnType, str]]:
    readings = [(STRING, part)]
    with suppress(BadRecord):
        if part.isascii() and "_" not in part:
            readings.append((_NUMBER, format(exact_number(part), "f")))
    return readings


def given_ids(project: Project, subject: str, ids: Iterable[object]) -> list[PersonId]:
    """An id of several columns is a sequence, or text with commas."""
    width = len(_id_columns(project, subject)[0])

    def read(place: str, one: object) -> PersonId:
        if isinstance(one, tuple | list):
            return _checked(place, one, width)
        return _checked(place, _split(place, str(one)) if width > 1 else [one], width)

    return [read(f"Id {n}", one) for n, one in enumerate(ids, start=1)]


def ids_in_file(project: Project, subject: str, path: Path) -> list[PersonId]:
    """One on each line. A header may name the columns, and there may then be others."""
    try:
        lines = decode_text(path.read_bytes(), fallback="cp1252").split("\n")
    except OSError as error:
        raise unreadable(path, error) from None
    except UnicodeError:
        lines = ["\0"]
    if any("\0" in line for line in lines):
        raise UsageError(str(path), "This is not text.", "Save it as CSV, or one id on each line.")
    numbered = [(n, line) for n, line in enumerate(lines, 1) if line.strip(" \t,;\xa0")]
    numbered = [(n, line) for n, line in numbered if not line.startswith(("# ", "sep="))]
    delimiter = max(",;\t", key=numbered[0][1].count) if numbered else ","
    rows = [(f"{path.name}, line {n}", line) for n, line in numbered]
    cells = [(place, _split(place, line, delimiter)) for place, line in rows]
    names = _id_columns(project, subject)
    chosen = _chosen_by_header(*cells[0], [*names, (subject,)]) if cells else None
    return [
        _checked(place, _cells(row, chosen), len(names[0])) for place, row in cells[bool(chosen) :]
    ]


def _split(place: str, line: str, delimiter: str = ",") -> list[str]:
    try:
        return [
            cell.strip() for cell in next(csv.reader([line.strip(" ")], delimiter=delimiter), [])
        ]
    except csv.Error:
        raise UsageError(place, "This is not an id.", "Nobody was erased. Correct it.") from None


def _chosen_by_header(
    place: str, cells: Sequence[str], names: Iterable[Sequence[str]]
) -> list[int] | None:
    """Beside other columns, `id` is as likely to be a ticket's or a row's."""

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


def _checked(place: str, parts: Sequence[object], width: int) -> PersonId:
    texts = tuple("" if part is None else str(part).rstrip(" ") for part in parts)
    if len(texts) != width or not all(text.strip() and text.isprintable() for text in texts):
        shape = "one value" if width == 1 else f"{width} values, parted by commas"
        remedy = "In a file with other columns too, name the id's in a header."
        raise UsageError(place, f"An id is {shape}.", f"Nobody was erased. {remedy}")
    return PersonId(place, texts)


def _id_columns(project: Project, subject: str) -> list[tuple[str, ...]]:
    specs = subject_tables(project, subject)
    direct = [(s, rule.by) for s in specs for rule in s.rules_for(subject) if not rule.through]
    for spec, columns in direct:
        if len(columns) != len(direct[0][1]):
            cause = f"Its `by` for a {subject} is not as long as that of {direct[0][0].file}."
            raise UsageError(spec.file, cause, "Give both the columns of the same id.")
    return [columns for _, columns in direct]
