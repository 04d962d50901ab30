"""Results go to standard output; progress and errors to standard error."""

import json
import os
import re
import stat
import sys
from collections.abc import Iterable, Sequence
from threading import Lock

import typer
from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

from coexist_platform.core.errors import UsageError
from coexist_platform.core.plain import as_json
from coexist_platform.core.reporter import Reporter

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def visible(text: str) -> str:
    """Text from rows and schemas must not be able to steer the terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def write(text: str) -> None:
    sys.stdout.write(text + "\n")
    sys.stdout.flush()


def finish_output() -> None:
    """Fails if any of it could not be written. A file is then safely on its disk."""
    sys.stdout.flush()
    if stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
        os.fsync(sys.stdout.fileno())


def say(text: str) -> None:
    sys.stderr.write(visible(text) + "\n")
    sys.stderr.flush()


def write_json(value: object) -> None:
    write(json.dumps(value, default=as_json, ensure_ascii=False, indent=2))


def grid(header: Sequence[str], rows: Iterable[Sequence[str]], right: Iterable[int] = ()) -> str:
    """Aligned columns that are never cut or wrapped, so that they can be searched and copied."""
    lines = [[visible(cell) for cell in line] for line in (header, *rows)]
    widths, right = [max(map(cell_len, cells)) for cells in zip(*lines, strict=True)], set(right)

    def padded(column: int, cell: str) -> str:
        padding = " " * (widths[column] - cell_len(cell))
        return padding + cell if column in right else cell + padding

    return "\n".join("  ".join(map(padded, range(len(line)), line)).rstrip() for line in lines)


def confirm(question: str, *, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise UsageError("Confirmation", f"{question} There is no terminal to ask.", "Pass --yes.")
    typer.confirm(question, abort=True, err=True)


class TerminalReporter(Reporter):
    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._lock = Lock()

    def say(self, text: str) -> None:
        say(text)

    def downloading(self, what: str, done: int, total: int) -> None:
        with self._lock:
            if self._bar is None:
                columns = (TextColumn(f"Downloading {what}"), BarColumn(), DownloadColumn())
                self._bar = Progress(*columns, console=Console(stderr=True))
                self._bar.add_task(what, total=total)
                self._bar.start()
            self._bar.update(self._bar.task_ids[0], completed=done)
        if done >= total:
            self.close()

    def close(self) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.stop()
                self._bar = None


reporter = TerminalReporter()
