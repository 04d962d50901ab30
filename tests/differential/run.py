"""Runs the same kind of history on each database, and compares the copies with it."""

import uuid
from contextlib import ExitStack, suppress

from tests.differential.copies import Copy
from tests.differential.databases import Database
from tests.support.site import eventually

ENCODINGS = ("avro", "json")


class Run(ExitStack):
    def __init__(self, servers, spark, folder, kinds, seed, say=lambda _: None):
        super().__init__()
        self._servers, self._say = servers, say
        self.databases, self.copies = [], []
        with ExitStack() as stack:
            for kind in kinds:
                name = f"{kind}{uuid.uuid4().hex[:6]}"
                self.databases.append(
                    stack.enter_context(Database(kind, name, servers, folder, seed))
                )
                for number, encoding in enumerate(ENCODINGS):
                    self.copies.append(
                        Copy(self.databases[-1], encoding, number, servers, folder, spark)
                    )
                    self.copies[-1].start()
                    stack.callback(self.copies[-1].stop)
            self._until(Copy.has_rows)
            self.push(stack.pop_all())

    def differences(self):
        return [one for copy in self.copies for one in copy.differences()]

    def go(self, statements, rounds, kills):
        """Kafka Connect is killed while it is sending, in rounds that are spread evenly."""
        for turn in range(1, rounds + 1):
            for database in self.databases:
                database.run(statements * turn // rounds - database.executed)
            if kills * turn // rounds > kills * (turn - 1) // rounds:
                self._servers.kill_connect()
                for copy in self.copies:
                    copy.start()
                self._say("Killed Kafka Connect")
            for copy in self.copies:
                copy.advance()
            self._say(f"{self.databases[0].executed:,} statements")
        for database in self.databases:
            for statement in database.statements.last_rows():
                database.execute(statement)
        self._until(Copy.has_last_rows)
        # Another partition may be a moment behind the one that has the last row.
        with suppress(AssertionError):
            eventually(lambda: self._until(Copy.has_last_rows) or not self.differences(), 5)

    def _until(self, is_done):
        for copy in self.copies:
            eventually(lambda copy=copy: copy.advance() or is_done(copy), 1800)
