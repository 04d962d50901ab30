"""Runs one query, on a connection of its own that has only the tables which the query names."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from threading import Timer
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from coexist_platform.core.errors import CoexistError, Outage, UsageError, suggest
from coexist_platform.core.point import Point, When
from coexist_platform.io.duck import connect, nodes, parsed
from coexist_platform.io.locations import remove_tree
from coexist_platform.io.spills import new_spill
from coexist_platform.project.locations import spills_folder
from coexist_platform.project.project import Project
from coexist_platform.read.points import point_at
from coexist_platform.read.sql.points import query_points
from coexist_platform.read.sql.printing import as_printable
from coexist_platform.read.sql.views import Views
from coexist_platform.read.versions import consumer_of
from coexist_platform.table.stored import StoredTable

Parameters = Sequence[Any] | Mapping[str, Any] | None

_PLACE, _ROWS_AT_ONCE = "The query", 2**16


class Limits(NamedTuple):
    columns: Callable[[str], Sequence[str]]
    """Those of a table that may be read. It raises if the table may not."""
    seconds: float


class Query:
    def __init__(
        self,
        project: Project,
        text: str,
        as_of: When | None = None,
        consumer: str | None = None,
        limits: Limits | None = None,
    ) -> None:
        self._project, self._text, self._views = project, text, Views()
        named, asks_catalogue = _named_tables(project, parsed(text, _PLACE))
        self._limits, allowed = limits, {name: limits.columns(name) for name, _ in named if limits}
        if limits and any(is_history for _, is_history in named):
            raise UsageError(_PLACE, "No grant covers a table's history.", "Read the table itself.")
        stores = {name: StoredTable.of(project, name) for name, _ in named}
        self.points: dict[str, Point] = {}
        for name, point in query_points(project, list(stores.values()), as_of).items():
            if not (point and point.width):
                cause = "It has no rows yet, so its columns are not known."
                raise CoexistError(
                    f"Table {name}", cause, "`coexist status` says what it waits for."
                )
            self.points[name] = point
        for name, is_history in sorted(named):
            if is_history:
                self._views.add_history(stores[name], self.points[name])
            else:
                self._views.add_table(
                    stores[name], self.points[name], is_used=True, only=allowed.get(name)
                )
        if asks_catalogue and not limits:
            self._add_unused(project.tables.keys() - {n for n, past in named if not past}, as_of)
        for name, point in self.points.items():
            if reader := consumer_of(project, stores[name], consumer):
                reader.record("rows", point)

    def batches(
        self, parameters: Parameters = None, *, printable: bool = False
    ) -> pa.RecordBatchReader:
        """With `printable`, each type that no table can have is turned into text."""
        with ExitStack() as exits, self._errors():
            spill, views = new_spill(spills_folder(self._project)), self._views
            with suppress(PermissionError):  # A reader who may not write cannot spill either.
                spill.parent.mkdir(parents=True, exist_ok=True)
            exits.callback(remove_tree, spill)
            connection = exits.enter_context(
                connect(self._project.settings.sql.memory, spill, views.files)
            )
            if self._limits:
                (timer := Timer(self._limits.seconds, connection.interrupt)).daemon = True
                timer.start()
                exits.callback(timer.cancel)
            views.create(connection)
            text = as_printable(connection, self._text) if printable else self._text
            reader = connection.sql(text, params=parameters).to_arrow_reader(_ROWS_AT_ONCE)
            return pa.RecordBatchReader.from_batches(
                reader.schema, self._streamed(reader, exits.pop_all())
            )

    def _add_unused(self, names: Iterable[str], as_of: When | None) -> None:
        for store in (StoredTable.of(self._project, name) for name in names):
            with suppress(CoexistError):
                if (point := point_at(store, as_of, of_rows=True)) and point.width:
                    self._views.add_table(store, point, is_used=False)

    def _streamed(self, reader: pa.RecordBatchReader, exits: ExitStack) -> Iterator[pa.RecordBatch]:
        with exits, self._errors():
            yield from reader

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            for failure in self._views.failures[:1]:
                raise failure from None
            raise _explained(error) from None


def _explained(error: Exception) -> CoexistError:
    lines = str(error).partition("\n\nLINE")[0].splitlines()
    cause = " ".join(line.strip() for line in lines if "_coexist_" not in line).rstrip(".") + "."
    if isinstance(error, duckdb.PermissionException):
        return UsageError(_PLACE, "It reaches outside the register.", "Read only its tables.")
    if isinstance(error, duckdb.InterruptException):
        return CoexistError(_PLACE, "It takes too long.", "Ask for less.")
    if isinstance(error, duckdb.OutOfMemoryException):
        return CoexistError(_PLACE, "It needs more memory.", "Raise `sql.memory` in resources/.")
    if isinstance(error, duckdb.IOException):
        return Outage(_PLACE, cause, "Maintenance may have removed a file. Try again.")
    return UsageError(_PLACE, cause, "Correct the query.")


def _named_tables(project: Project, tree: Any) -> tuple[set[tuple[str, bool]], bool]:
    """Each with whether its history is meant, and whether the query asks what tables there are."""
    known = {name.lower(): name for name in project.names}
    local = {
        entry["key"].lower() for n in nodes(tree) for entry in n.get("cte_map", {}).get("map", ())
    }
    named, asks_catalogue = set(), False
    for node in nodes(tree):
        if node.get("type") == "SHOW_REF" and not node.get("query"):
            asks_catalogue = True
        elif node.get("type") == "BASE_TABLE":
            schema, name = node["schema_name"].lower(), node["table_name"].lower()
            if schema not in ("", "main", "history") or name.startswith("duckdb_"):
                asks_catalogue = True
            elif name in known:
                named.add((known[name], schema == "history"))
            elif name not in local:
                cause = f"There is no table `{node['table_name']}`."
                raise UsageError(_PLACE, cause, suggest(name, project.names))
    return named, asks_catalogue
