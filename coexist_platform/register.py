"""The register, from Python."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from coexist_platform.core.errors import Outage
from coexist_platform.core.point import When
from coexist_platform.core.reporter import Reporter
from coexist_platform.core.signature import signed
from coexist_platform.project.loader import load_project
from coexist_platform.read.results import Version, as_frame
from coexist_platform.read.table import Table
from coexist_platform.read.versions import read_together
from coexist_platform.table.stored import StoredTable

if TYPE_CHECKING:
    import pandas as pd


class Register:
    """A project's tables. Reading them needs no JVM."""

    def __init__(self, project: str | PathLike[str] = ".") -> None:
        self._project = load_project(Path(project))

    def table_names(self) -> list[str]:
        return list(self._project.tables)

    def table(self, name: str) -> Table:
        return Table(self._project, StoredTable.of(self._project, name))

    def spark_url(self) -> str:
        """The address of the project's Spark Connect server. It holds a secret.

        Under `coexist up`, this starts the embedded server if nothing has needed it yet.
        """
        from coexist_platform.core.reporter import Reporter
        from coexist_platform.embedded.spark import SparkAccess
        from coexist_platform.table.views.spark_names import name_tables

        with SparkAccess(self._project, Reporter()) as spark:
            if self._project.settings.spark.remote or spark.has_users:
                if self._project.settings.spark.database:
                    name_tables(self._project, spark())
                return spark.start()
        raise Outage("The embedded spark", "It is not running.", "Start it with `coexist up`.")

    def together(
        self, *names: str, as_of: When | None = None, consumer: str | None = None
    ) -> dict[str, Version]:
        """These tables as of one source commit that all have reached."""
        version_reads = read_together(self._project, names, as_of, consumer)
        return {
            version_read.stored.name: Version(version_read.kept()) for version_read in version_reads
        }

    def sql(
        self,
        query: str,
        parameters: Sequence[Any] | Mapping[str, Any] | None = None,
        *,
        as_of: When | None = None,
        consumer: str | None = None,
    ) -> "pd.DataFrame":
        """One SELECT, in DuckDB's dialect, over the tables and `history.TABLE`."""
        frame = as_frame(self.sql_batches(query, parameters, as_of=as_of, consumer=consumer))
        frame.attrs = {}
        return frame

    def sql_batches(
        self,
        query: str,
        parameters: Sequence[Any] | Mapping[str, Any] | None = None,
        *,
        as_of: When | None = None,
        consumer: str | None = None,
    ) -> pa.RecordBatchReader:
        """Like `sql`, but streamed."""
        from coexist_platform.read.sql.query import Query

        return Query(self._project, query, as_of, consumer).batches(parameters)

    def plan_erasure(
        self, subject: str, ids: object, *, redact: str | Sequence[str] = ()
    ) -> dict[str, Any]:
        """What `erase` would do, as `coexist erase --dry-run --json` gives it."""
        from coexist_platform.context import open_context
        from coexist_platform.erasure.ids import given_ids
        from coexist_platform.erasure.plan import plan_erasure, plan_facts

        with open_context(load_project(self._project.root), Reporter()) as ctx:
            people = given_ids(ctx.project, subject, _many(ids))
            return plan_facts(ctx, plan_erasure(ctx, subject, people, _listed(redact)))

    def erase(
        self,
        subject: str,
        ids: object,
        *,
        by: str,
        reason: str = "",
        now: bool = False,
        anyway: bool = False,
        redact: str | Sequence[str] = (),
    ) -> list[dict[str, Any]]:
        """Erase one person, or a list of them. An id of several columns is a tuple.

        Returns a receipt for each. If an id matches nothing, the others are erased and it raises.
        """
        from coexist_platform.context import open_context
        from coexist_platform.erasure import operations
        from coexist_platform.erasure.ids import given_ids

        signature = signed(by, reason)
        # Read again, since a table that was added meanwhile may hold the person.
        with open_context(load_project(self._project.root), Reporter()) as ctx:
            people = given_ids(ctx.project, subject, _many(ids))
            erased = operations.erase(
                ctx, subject, people, signature, now=now, anyway=anyway, redact=_listed(redact)
            )
        erased.require_success()
        return [receipt.model_dump(mode="json") for receipt in erased.receipts]

    def export(self, subject: str, person: object, *, by: str, reason: str = "") -> dict[str, Any]:
        """All that is held on one person. `files` has the paths of its page and of its JSON."""
        from coexist_platform.context import open_context
        from coexist_platform.erasure.access.exports import export_person
        from coexist_platform.erasure.ids import given_ids

        signature = signed(by, reason)
        with open_context(load_project(self._project.root), Reporter()) as ctx:
            [one] = given_ids(ctx.project, subject, [person])
            return export_person(ctx, subject, one, signature).facts()


def _listed(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _many(ids: object) -> Iterable[object]:
    is_many = isinstance(ids, Iterable) and not isinstance(ids, str | bytes | tuple)
    return ids if is_many and isinstance(ids, Iterable) else [ids]
