"""Splits a plain PostgreSQL dump into statements.

psql would do it, but the packaged PostgreSQL has none, and it would obey a dump's `\\!` and `\\c`.
"""

import encodings
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TextIO, cast

from bs4.dammit import UnicodeDammit

from coexist_platform.core.errors import UsageError, unreadable
from coexist_platform.core.text import open_text

_TOKEN = re.compile(r"--|/\*|(?<![\w$])[Ee]'|['\";()\\]|(?<![\w$])\$(?:[^\W\d]\w*)?\$")
_CLOSERS = {
    "'": re.compile(r"[^']*+(?:''[^']*+)*+'"),
    "E'": re.compile(r"(?s)(?:[^'\\]++|\\.|'')*+'"),
    '"': re.compile(r'[^"]*+(?:""[^"]*+)*+"'),
}
_COMMENT_MARK = re.compile(r"/\*|\*/")
_ENCODING = re.compile(rb"(?im)^SET client_encoding *(?:=|TO) *'?([\w-]+)")
_OLD_STRINGS = re.compile(r"SET STANDARD_CONFORMING_STRINGS\b")
_CHUNK = 2**20


@dataclass(frozen=True, repr=False)
class Statement:
    line: int
    text: str
    outline: str
    """In capitals, with single spaces, and without comments or anything in quotes."""


class Dump:
    def __init__(self, path: Path, file: TextIO) -> None:
        self._path = path
        self._lines = enumerate(file, 1)
        self._number, self._line, self._at = 0, "", 0
        self._has_old_strings = False

    def statements(self) -> Iterator[Statement]:
        """Yield each statement. A psql meta-command is one that starts with a backslash."""
        while statement := self._statement():
            if _OLD_STRINGS.match(statement.outline):
                self._has_old_strings = "off" in statement.text.lower()
            yield statement

    def copied_rows(self, copy: Statement) -> Iterator[str]:
        """The lines that follow a COPY from stdin."""
        while self._next_line():
            self._at, row = len(self._line), self._line.rstrip("\r\n")
            if row == "\\.":
                return
            yield row + "\n"
        raise self._cut_short(copy.line)

    def _statement(self) -> Statement | None:
        text, outline, start, depth = list[str](), list[str](), 0, 0
        while self._at < len(self._line) or self._next_line():
            token = _TOKEN.search(self._line, self._at)
            plain = self._take(token.start() if token else len(self._line))
            mark = token[0] if token else ""
            text.append(plain)
            outline.append(plain)
            start = start or self._number * bool(plain.strip())
            if mark == "\\" and not start:
                command = self._take(len(self._line)).strip()
                return Statement(self._number, command, command.split()[0])
            if mark in ("--", "/*"):
                self._skip_comment(mark)
                text.append("\n")
                outline.append(" ")
            elif mark:
                text.append(self._through(mark, start or self._number))
                outline.append(mark if mark in ";()\\" else "''")
                depth += (mark == "(") - (mark == ")")
                if mark == ";" and start and depth <= 0 and _is_whole(words := _joined(outline)):
                    return Statement(start, "".join(text).strip(), words)
        if depth > 0 or not _is_whole(words := _joined(outline)):
            raise self._cut_short(start)
        return Statement(start, "".join(text).strip(), words) if start else None

    def _through(self, mark: str, start: int) -> str:
        """Consume the token and, if it opens a quote, everything up to the closing quote."""
        pieces = [self._take(self._at + len(mark))]
        if mark in ";()\\":
            return pieces[0]
        kind = "E'" if mark == "'" and self._has_old_strings else mark.upper()
        closer = _CLOSERS.get(kind) or re.compile(f"(?s).*?{re.escape(mark)}")
        while not (closed := closer.match(self._line, self._at)):
            pieces.append(self._take(len(self._line)))
            if not self._next_line():
                raise self._cut_short(start)
        return "".join(pieces) + self._take(closed.end())

    def _skip_comment(self, mark: str) -> None:
        if mark == "--":
            self._at = len(self._line)
            return
        start, depth = self._number, 0
        while True:
            for found in _COMMENT_MARK.finditer(self._line, self._at):
                if not (depth := depth + (1 if found[0] == "/*" else -1)):
                    self._at = found.end()
                    return
            if not self._next_line():
                raise self._cut_short(start)

    def _take(self, end: int) -> str:
        taken, self._at = self._line[self._at : end], end
        return taken

    def _next_line(self) -> bool:
        (self._number, self._line), self._at = next(self._lines, (self._number, "")), 0
        return bool(self._line)

    def _cut_short(self, line: int) -> UsageError:
        cause = "The file ends inside this statement."
        return UsageError(f"{self._path}:{line}", cause, "Dump the database again.")


@contextmanager
def open_dump(path: Path) -> Iterator[Dump]:
    """Open a dump, detecting gzip and the text encoding."""
    try:
        with path.open("rb") as raw:
            is_gzipped = raw.read(2) == b"\x1f\x8b"
        with gzip.open(path) if is_gzipped else path.open("rb") as data:
            encoding = _encoding(path, data)
            data.seek(0)
            yield Dump(path, open_text(cast(IO[bytes], data), encoding, "strict", newline=""))
    except (EOFError, UnicodeError, gzip.BadGzipFile, zlib.error):
        raise UsageError(
            str(path), "It is damaged, or not in the encoding that it declares.", "Dump it again."
        ) from None
    except OSError as error:
        raise unreadable(path, error) from None


def _encoding(path: Path, data: IO[bytes] | gzip.GzipFile) -> str:
    head = data.read(_CHUNK)
    if head.startswith((b"PGDMP", b"toc.dat")):
        remedy = "Make it plain SQL with `pg_restore -f dump.sql FILE`."
        raise UsageError(str(path), "This is one of pg_dump's archive formats.", remedy)
    declared = match[1].decode().upper() if (match := _ENCODING.search(head)) else "UTF-8"
    name = re.sub(r"^WIN", "cp", declared.replace("_", "-"))
    # An editor may have re-encoded the file, whatever encoding it declares.
    whole_lines = head[: head.rfind(b"\n") + 1]
    found = UnicodeDammit(whole_lines, user_encodings=["utf-8", name, "windows-1252"])
    return (
        name if whole_lines.isascii() and _is_codec(name) else found.original_encoding
    ) or "utf-8"


def _is_codec(name: str) -> bool:
    return encodings.search_function(name.lower()) is not None


def _joined(outline: list[str]) -> str:
    return " ".join("".join(outline).upper().split()).strip("; ")


def _is_whole(outline: str) -> bool:
    """False inside a `BEGIN ATOMIC` function body, whose semicolons do not end the statement."""
    if " BEGIN ATOMIC" not in outline:
        return True
    return len(re.findall(r"\b(?:BEGIN ATOMIC|CASE)\b", outline)) <= len(
        re.findall(r"\bEND\b", outline)
    )
