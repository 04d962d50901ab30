"""A seeded stream of SQL, from two sessions whose transactions overlap."""

import random
from itertools import count

from tests.differential import values
from tests.differential.values import PLAIN, Kind

LAST_ID = -1
"""Each table's last change is the insert of this row."""

_IDS = 60


class Schema:
    """Each table has `id`, a number `n`, and these columns. `items` has `line` in its key too."""

    def __init__(self, is_postgresql):
        self.is_postgresql = is_postgresql
        self.columns = {
            "wide": values.POSTGRESQL if is_postgresql else values.MYSQL,
            "documents": values.POSTGRESQL_LARGE if is_postgresql else values.MYSQL_LARGE,
            "items": {"item": PLAIN["text"]},
            "changing": {"code": PLAIN["text"], "size": PLAIN["int"]},
        }

    def creation(self):
        yield from values.POSTGRESQL_TYPES if self.is_postgresql else ()
        for table, columns in self.columns.items():
            key = "PRIMARY KEY (id)"
            if table == "items":
                deferred = " DEFERRABLE INITIALLY DEFERRED" * self.is_postgresql
                key = f"line int NOT NULL, PRIMARY KEY (id, line){deferred}"
            listed = ", ".join(f"{name} {kind.sql}" for name, kind in columns.items())
            yield f"CREATE TABLE {table} (id int NOT NULL, n int NOT NULL, {listed}, {key})"


class Statements:
    def __init__(self, schema, seed):
        self._schema, self._dice = schema, random.Random(seed)
        self._numbers, self._dropped = count(1000), []
        # Each session has its own tables, so that neither waits for the other's locks.
        self._sessions = [
            self._session(["wide", "items"]),
            self._session(["documents", "changing"]),
        ]
        self._is_open = [False, False]

    def first_rows(self):
        """For the snapshot, which takes another path through Debezium than the log does."""
        return [self._insert(table) for table in self._schema.columns for _ in range(25)]

    def take(self, number):
        """At least so many, each with its session. No transaction is left open."""
        while number > 0 or any(self._is_open):
            session = self._dice.randrange(2) if number > 0 else self._is_open.index(True)
            statement, self._is_open[session] = next(self._sessions[session])
            number -= 1
            yield session, statement

    def last_rows(self):
        for table in self._schema.columns:
            name, value = (", line", ", 1") if table == "items" else ("", "")
            yield f"INSERT INTO {table} (id, n{name}) VALUES ({LAST_ID}, 0{value})"

    def _session(self, tables):
        """Statements, each with whether it must be followed by more."""
        dice = self._dice
        while True:
            roll, table = dice.random(), dice.choice(tables)
            if roll < 0.004:
                statements = [f"TRUNCATE TABLE {table}"]
            elif roll < 0.05 and table == "changing":
                # A change of schema reaches the register with the next row.
                statements = [self._alter(), self._insert(table, next(self._numbers))]
            elif roll < 0.4:
                statements = self._change(table)
            else:
                statements = self._transaction(tables)
            yield from ((one, n < len(statements)) for n, one in enumerate(statements, 1))

    def _transaction(self, tables):
        dice, statements = self._dice, ["BEGIN"]
        for _ in range(dice.randint(1, 8)):
            changes = self._change(dice.choice(tables))
            if dice.random() < 0.15:
                ending = dice.choice(["ROLLBACK TO", "RELEASE"])
                changes = ["SAVEPOINT here", *changes, f"{ending} SAVEPOINT here"]
            statements += changes
        return [*statements, "ROLLBACK" if dice.random() < 0.1 else "COMMIT"]

    def _change(self, table):
        dice, key = self._dice, self._dice.randrange(_IDS)
        name, kind = dice.choice(list(self._schema.columns[table].items()))
        roll, other, where = dice.random(), dice.randrange(_IDS), f"WHERE id = {key}"
        if roll < 0.3:
            return [self._insert(table, key)]
        if roll < 0.55:
            return [f"UPDATE {table} SET {self._quoted(name)} = {self._value(kind)} {where}"]
        if roll < 0.65:
            return [f"UPDATE {table} SET n = {next(self._numbers)} WHERE id IN ({key}, {other})"]
        if roll < 0.72:  # From A to B, back, and to B again.
            return [f"UPDATE {table} SET n = -n {where}"] * 3
        if roll < 0.82:
            return [f"DELETE FROM {table} {where} OR id > {_IDS} AND id % {_IDS} = {key}"]
        if table == "items":
            return self._renumber(where)
        # The row takes a key that another has just had.
        move = f"UPDATE {table} SET id = {other} {where}"
        return [f"DELETE FROM {table} WHERE id = {other}", move]

    def _renumber(self, where):
        step = self._dice.choice([1, -1])
        if not self._schema.is_postgresql:
            order = "DESC" if step > 0 else "ASC"
            return [f"UPDATE items SET line = line + {step} {where} ORDER BY line {order}"]
        shift, swap = f"line + {step}", "3 - line"
        return [f"UPDATE items SET line = {self._dice.choice([shift, swap])} {where}"]

    def _insert(self, table, key=None):
        key = self._dice.randrange(_IDS) if key is None else key
        columns = self._schema.columns[table]
        names = ", ".join(["id", "n", *map(self._quoted, columns)])
        row = ", ".join(
            [str(key), str(self._dice.randint(1, 2)), *map(self._value, columns.values())]
        )
        if table == "items":
            last = f"SELECT {row}, coalesce(max(line), 0) + 1 FROM items WHERE id = {key}"
            return f"INSERT INTO items ({names}, line) {last}"
        if self._schema.is_postgresql:
            return f"INSERT INTO {table} ({names}) VALUES ({row}) ON CONFLICT DO NOTHING"
        return f"REPLACE INTO {table} ({names}) VALUES ({row})"

    def _alter(self):
        dice, columns = self._dice, self._schema.columns["changing"]
        name, roll = dice.choice(list(columns)), dice.random()
        if roll < 0.3 and len(columns) > 1:
            self._dropped.append((name.lower(), columns.pop(name)))
            change = f"DROP COLUMN {self._quoted(name)}"
        elif roll < 0.7 and (self._dropped or len(columns) < 8):
            name, kind = (
                self._dropped.pop(0) if self._dropped else (f"c{next(self._numbers)}", None)
            )
            # Debezium 3.7 parses PostgreSQL's old values by the column's present type, and fails.
            kind = kind if self._schema.is_postgresql else None
            columns[name] = kind or dice.choice(list(PLAIN.values()))
            change = f"ADD COLUMN {name} {columns[name].sql}"
        elif roll < 0.8 and columns[name].sql == "int":
            columns[name] = Kind("bigint", columns[name].values | {str(2**40): 2**40})
            form = (
                "ALTER COLUMN {} TYPE bigint" if self._schema.is_postgresql else "MODIFY {} bigint"
            )
            change = form.format(self._quoted(name))
        else:
            columns[name.swapcase()] = columns.pop(name)
            change = f"RENAME COLUMN {self._quoted(name)} TO {self._quoted(name.swapcase())}"
        return f"ALTER TABLE changing {change}"

    def _value(self, kind):
        return self._dice.choice([*kind.values, "NULL"])

    def _quoted(self, name):
        return f'"{name}"' if self._schema.is_postgresql else f"`{name}`"
