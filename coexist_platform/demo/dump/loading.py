"""Loads a dump's tables and rows into one database, skipping roles, grants and server settings."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psycopg

from coexist_platform.core.errors import UsageError
from coexist_platform.demo.dump.statements import Dump, Statement, open_dump

_OF_THE_OLD_SERVER = re.compile(
    r"(CREATE|ALTER|DROP|COMMENT ON) (DATABASE|ROLE|USER|GROUP|TABLESPACE|PUBLICATION|SUBSCRIPTION"
    r"|POLICY|EVENT TRIGGER|SYSTEM|DEFAULT PRIVILEGES|SERVER|FOREIGN)\b"
    r"|(GRANT|REVOKE|REASSIGN|SECURITY LABEL|IMPORT FOREIGN)\b"
    r"|ALTER (TABLE [^,]*|(?!TABLE ).*) OWNER TO [^,]*$"
    r"|(RE)?SET (SESSION |LOCAL )?(AUTHORIZATION|ROLE|CLIENT_ENCODING|NAMES|DEFAULT_TABLESPACE)\b"
)
_HOLDS_DATA = re.compile(r"(CREATE (UNLOGGED )?TABLE|COPY|INSERT|UPDATE|DELETE|MERGE|WITH)\b")
_SHAPES_A_TABLE = re.compile(r"ALTER TABLE .* (PRIMARY KEY|ATTACH PARTITION|ADD COLUMN)\b")
_MAY_FAIL_QUIETLY = re.compile(r"(DROP|SET|COMMENT)\b|ALTER TABLE .* DROP ")
_ENDS_A_TRANSACTION = re.compile(r"(BEGIN|START TRANSACTION|COMMIT|END|ROLLBACK)\b")
_AUTHORIZATION = re.compile(r'(?i)\sAUTHORIZATION\s+("(?:[^"]|"")+"|\w+)')
_READS_ANOTHER_FILE = ("\\i", "\\ir", "\\include", "\\include_relative", "\\copy")
# Messages of these SQLSTATE classes name only schema objects, never row values.
_SAFE_TO_QUOTE = ("42", "0A", "3F", "58")
_MOST_REMARKS = 20


class _Loader:
    def __init__(self, path: Path, dump: Dump, connection: psycopg.Connection[Any]) -> None:
        self.remarks: list[str] = []
        self._path, self._dump, self._connection = path, dump, connection
        self._database, self._filled = "", list[str]()

    def run(self, statement: Statement) -> None:
        outline, place = statement.outline, f"{self._path}:{statement.line}"
        if outline.startswith("\\"):
            self._obey(statement, place)
        elif not _OF_THE_OLD_SERVER.match(outline):
            is_vital = _HOLDS_DATA.match(outline) or _SHAPES_A_TABLE.match(outline)
            if outline.startswith("CREATE TABLE"):
                self._require_one_database(place)
            try:
                self._execute(statement, place, is_vital=bool(is_vital))
            except psycopg.Error as error:
                # Such as a partition on another server, which was left out.
                if isinstance(error, psycopg.errors.UndefinedTable) and "ATTACH" in outline:
                    is_vital = None
                if is_vital or self._connection.closed or _ENDS_A_TRANSACTION.match(outline):
                    earlier = f" Before it, {self.remarks[-1]}" if self.remarks else ""
                    remedy = "Correct or remove the statement, or dump the database again."
                    raise UsageError(place, _why(error) + earlier, remedy) from None
                if not _MAY_FAIL_QUIETLY.match(outline):
                    self.remarks.append(f"line {statement.line} was left out. {_why(error)}")

    def _execute(self, statement: Statement, place: str, *, is_vital: bool) -> None:
        outline, text = statement.outline, statement.text
        if outline.startswith("COPY"):
            if not re.search(r"\bFROM STDIN\b", outline):
                cause = "This COPY reaches outside the dump."
                raise UsageError(place, cause, "Give a dump that has its rows, as pg_dump makes.")
            with self._connection.cursor().copy(text.encode()) as copy:
                for row in self._dump.copied_rows(statement):
                    copy.write(row)
        elif is_vital or _ENDS_A_TRANSACTION.match(outline):
            self._connection.execute(text.encode())
        else:
            if outline.startswith("CREATE SCHEMA"):
                is_unnamed = "SCHEMA AUTHORIZATION" in outline
                text = _AUTHORIZATION.sub(r" \1" if is_unnamed else "", text, count=1)
            # A savepoint, if the dump has a transaction of its own.
            with self._connection.transaction():
                self._connection.execute(text.encode())

    def _obey(self, command: Statement, place: str) -> None:
        if command.outline in _READS_ANOTHER_FILE:
            cause = f"`{command.outline}` reads another file, which is not followed."
            raise UsageError(place, cause, "Give a dump in one file, as pg_dump makes.")
        if command.outline in ("\\c", "\\connect"):
            self._database = command.text.removeprefix(command.outline).strip()
            self._connection.execute("RESET search_path")

    def _require_one_database(self, place: str) -> None:
        self._filled = self._filled or [self._database]
        if self._filled != [self._database]:
            cause = "The dump has tables in a second database."
            raise UsageError(place, cause, "Dump one database, with pg_dump.")


def load_dump(path: Path, connection: psycopg.Connection[Any], say: Callable[[str], None]) -> None:
    """Raise if a table or a row fails to load. Other failed statements are skipped with a note."""
    connection.execute("SET synchronous_commit = off")
    connection.prepare_threshold = None
    with open_dump(path) as dump:
        loader = _Loader(path, dump, connection)
        for statement in dump.statements():
            loader.run(statement)
    if connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
        raise UsageError(str(path), "It ends inside a transaction.", "Dump the database again.")
    for remark in loader.remarks[:_MOST_REMARKS]:
        say(f"Note: {path.name}: {remark}")
    if more := loader.remarks[_MOST_REMARKS:]:
        say(f"Note: {path.name}: {len(more):,} more statements were left out.")
    connection.execute("ANALYZE")


def _why(error: psycopg.Error) -> str:
    state = error.sqlstate or ""
    if state.startswith(_SAFE_TO_QUOTE) and not isinstance(error, psycopg.errors.SyntaxError):
        return f"PostgreSQL refuses it: {error.diag.message_primary}."
    row = re.match(r"COPY .*?, line (\d+)", error.diag.context or "")
    return f"PostgreSQL refuses it ({type(error).__name__}{f' in row {row[1]}' if row else ''})."
