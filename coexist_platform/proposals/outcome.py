"""The result of `coexist propose`. Its fields are those of `--json`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from coexist_platform.core.errors import CoexistError
from coexist_platform.proposals.drift import Drift
from coexist_platform.proposals.evidence import DraftedDecision, PersonalColumn
from coexist_platform.proposals.mapping.drafting import DraftedMapping
from coexist_platform.sources.databases.capture import Step


@dataclass(frozen=True)
class TableOutcome:
    table: str
    file: str
    topic: str
    state: Literal["drafted", "kept"]
    """A file is kept as it is once it has been edited or approved."""
    key: Sequence[str]
    rows: int | None
    stored_bytes: int | None
    changes_per_day: int | None
    compaction_bytes_per_day: int | None
    compaction_price_per_day: float | None
    retention: str
    warnings: Sequence[str] = ()
    differences: Sequence[Drift] = ()
    columns: Sequence[str] = ()
    alternative_keys: Sequence[Sequence[str]] = ()
    personal_columns: Mapping[str, PersonalColumn] = field(default_factory=dict)
    decisions: Sequence[DraftedDecision] = ()
    subject: str | None = None
    """The data subject that each of its rows is."""
    erased_with: Sequence[str] = ()
    legal_hold: str | None = None
    secrets: Sequence[str] = ()
    text: str | None = None
    """The draft's text, even if the existing file was kept."""


@dataclass
class SourceOutcome:
    source: str
    tables: list[TableOutcome] = field(default_factory=list)
    mappings: list[DraftedMapping] = field(default_factory=list)
    """Its tables that were matched with the register's, and added to their files."""
    skipped: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """The tables that could be drafted, and why they are not."""
    connector: Mapping[str, str] | None = None
    sql: Sequence[Step] = ()
    files: dict[str, Literal["drafted", "kept"]] = field(default_factory=dict)
    """The connector's files, and the tables' defaults."""
    problems: list[CoexistError] = field(default_factory=list)
