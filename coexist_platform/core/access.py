"""What the register holds on one person, as it is handed to them."""

from datetime import date, datetime
from typing import Any, Literal

from coexist_platform.core.frozen import Frozen

Values = dict[str, Any]
"""By column, as `coexist show --format json` writes them."""


class PastVersion(Frozen):
    values: Values
    recorded_at: datetime | None = None
    """None if the journal no longer has the change that made it."""


class ExportedRow(Frozen):
    current: Values | None
    """None if the row has been deleted, or has passed to somebody else."""
    past: list[PastVersion]
    held_until: date | None
    left_out: list[str]
    """The columns that are about other people."""


class HoldTerms(Frozen):
    basis: str
    term: str


class TableExport(Frozen):
    table: str
    description: str
    sources: list[str]
    retention: str
    legal_holds: list[HoldTerms]
    rows: list[ExportedRow]
    mentions: dict[str, int]
    """For each column, the rows of others that mention the person."""
    dead_letters: int


class Export(Frozen):
    format: Literal[1] = 1
    export: int
    subject: str
    id: list[str]
    made_at: datetime
    tables: list[TableExport]
    not_searched: list[str]
    """The tables with something that could not be decoded."""
