"""The narrowest grants with which an account can deliver a source's write-back."""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from coexist_platform.context import Context
from coexist_platform.migration.processes import owners_of
from coexist_platform.migration.write_back.review import columns_of, written_columns
from coexist_platform.migration.write_back.targets.relations import Relation, relations
from coexist_platform.migration.write_back.targets.sql_table import SqlTable
from coexist_platform.sources.databases.capture import Step
from coexist_platform.sources.databases.connection import SourceDatabase

_USUAL_ACCOUNT = "coexist_writer"
_SEQUENCE = "SELECT pg_get_serial_sequence(:table, :name)"


def grant_steps(ctx: Context, source: str, database: SourceDatabase) -> Iterator[Step]:
    """For the table files as they are written, approved or not."""
    specs = (s.through(source) for s in ctx.project.written.values() if source in s.sources)
    if not (written := [spec for spec in specs if spec.source.write_back == "sql"]):
        return
    given = ctx.project.source(source).write_back.database
    account = (given and sa.make_url(given.url).username) or _USUAL_ACCOUNT
    with database.reflecting() as connection:
        grants = _Grants(connection, account, database.place)
        for spec in written:
            names, theirs = list(written_columns(ctx, spec).values()), columns_of(ctx, spec)
            key = [theirs.get(name, name) for name in spec.source.own_key or spec.key]
            parts = list(grants.of(relations(ctx.project, spec), key, names))
            why = (
                f"Write-back of {spec.name} goes through the account {account}, which has to exist."
            )
            yield Step(why, list(dict.fromkeys(one for usual, _ in parts for one in usual)))
            why = f"These are needed while another source owns rows of {spec.name}."
            is_needed = bool(owners_of(ctx.store(spec)).of_rows() - {source})
            yield Step(why, [one for _, for_rows in parts for one in for_rows], is_needed)


class _Grants:
    def __init__(self, connection: sa.Connection, account: str, place: str) -> None:
        self._connection, self._place = connection, place
        self._quote = connection.dialect.identifier_preparer.quote_identifier
        self._account, self._is_postgresql = account, connection.dialect.name == "postgresql"

    def of(
        self, homes: Sequence[Relation], key: Sequence[str], names: Sequence[str]
    ) -> Iterator[tuple[list[str], list[str]]]:
        """For each table: the statements for updates, and those for inserts and deletes."""
        joined = {name for home in homes[1:] for name in home.columns}
        for home in homes:
            table, is_root = SqlTable(self._connection, home, self._place), not home.match
            its = [n for n in names if (n not in joined if is_root else n in home.columns)]
            written = [name for name in map(table.name_of, its) if name]
            found_by = [
                *(home.match.values() or filter(None, map(table.name_of, key))),
                *home.where,
            ]
            read = [*found_by, *(one.column for one in home.order), *table.primary_key, *written]
            # MySQL shows a table's columns only to an account with a grant on all of it.
            select = self._right("SELECT", read) if self._is_postgresql else "SELECT"
            # Locking a row takes the right to update some column.
            update = self._right("UPDATE", written or found_by)
            numbered = [name for name in table.primary_key if table.numbers(name)]
            insert = self._right("INSERT", [*found_by, *written])
            on = ".".join(map(self._quote, filter(None, (home.schema, home.name))))
            usual = [*self._schema(home), self._grant(f"{select}, {update} ON {on}")]
            adding = [self._grant(f"{insert} ON {on}"), *self._sequences(on, numbered)]
            deleting = [self._grant(f"DELETE ON {on}")]
            # A join that has picked no row gets one when its column is first written.
            yield (
                (usual, adding + deleting)
                if is_root
                else (usual + adding * bool(written), adding * (not written) + deleting)
            )

    def _schema(self, home: Relation) -> list[str]:
        is_needed = self._is_postgresql and home.schema
        return [self._grant(f"USAGE ON SCHEMA {self._quote(home.schema or '')}")] * bool(is_needed)

    def _sequences(self, table: str, columns: Sequence[str]) -> list[str]:
        asked = ({"table": table, "name": name} for name in columns if self._is_postgresql)
        found = (self._connection.scalar(sa.text(_SEQUENCE), one) for one in asked)
        return [self._grant(f"USAGE ON SEQUENCE {name}") for name in found if name]

    def _right(self, right: str, columns: Sequence[str]) -> str:
        return f"{right} ({', '.join(map(self._quote, dict.fromkeys(columns)))})"

    def _grant(self, what: str) -> str:
        return f"GRANT {what} TO {self._quote(self._account)}"
