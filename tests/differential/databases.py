"""A live database, and what its rows should be in the register."""

from contextlib import ExitStack

from tests.differential.statements import Schema, Statements
from tests.support.mysql import running


class Database(ExitStack):
    def __init__(self, kind, name, servers, folder, seed):
        super().__init__()
        self.kind, self.name, self.executed = kind, name, 0
        self.schema = Schema(kind == "postgresql")
        self.statements = Statements(self.schema, seed)
        if self.schema.is_postgresql:
            connections = [servers.create_database(name), servers.postgresql.connect(name)]
            self.address = servers.postgresql_address(name)
            setup = ["SET TIME ZONE 'UTC'"]
        else:
            server = self.enter_context(running(kind, folder))
            with server.connect() as connection:
                connection.cursor().execute("CREATE DATABASE erp CHARACTER SET utf8mb4")
            connections = [server.connect(database="erp") for _ in range(2)]
            self.address, setup = server.address("erp"), ["SET time_zone = '+00:00'"]
        self._sessions = [self.enter_context(connection).cursor() for connection in connections]
        for statement in setup:
            self._sessions[1].execute(statement)
        if kind == "mysql":  # All the events of such a transaction have one position.
            setup.append("SET binlog_transaction_compression = ON")
        for statement in (*setup, *self.schema.creation(), *self.statements.first_rows()):
            self.execute(statement)

    def execute(self, statement):
        self._sessions[0].execute(statement)

    def run(self, number):
        for session, statement in self.statements.take(number):
            self._sessions[session].execute(statement)
            self.executed += 1

    def rows(self, table):
        """Each value is found by the database's own text for it, among those that were written."""
        columns = self.schema.columns[table]
        meanings = [self._meanings(kind) for kind in columns.values()]
        numbers = ["id", "n", *["line"] * (table == "items")]
        self.execute(f"SELECT {', '.join([*numbers, *map(self._text, columns)])} FROM {table}")
        return [
            dict(zip(numbers, row, strict=False))
            | {
                name.lower(): meaning[text]
                for name, meaning, text in zip(columns, meanings, row[len(numbers) :], strict=True)
            }
            for row in self._sessions[0].fetchall()
        ]

    def _meanings(self, kind):
        self.execute(f"CREATE TEMPORARY TABLE written (n int, v {kind.sql})")
        for number, literal in enumerate(kind.values):
            self.execute(f"INSERT INTO written VALUES ({number}, {literal})")
        self.execute(f"SELECT {self._text('v')} FROM written ORDER BY n")
        texts = [text for (text,) in self._sessions[0].fetchall()]
        self.execute(f"DROP {'TEMPORARY' * (not self.schema.is_postgresql)} TABLE written")
        return dict(zip(texts, kind.values.values(), strict=True)) | {None: None}

    def _text(self, name):
        return f'"{name}"::text' if self.schema.is_postgresql else f"hex(concat(`{name}`))"
