"""What is known of one erasure. It is stored as it is, and holds no personal value."""

from datetime import date, datetime
from typing import Any, Final, Literal

from pydantic import Field

from coexist_platform.core.frozen import Frozen
from coexist_platform.core.signature import Signature

State = Literal["requested", "hidden", "found_again", "gone", "complete", "lifted"]
OLD_VERSIONS = "object_versions"
"""A bucket's, among a receipt's copies."""
MENTIONS = "mentions"
"""Those that are left in other people's rows, among a receipt's copies."""
RECEIPT_FORMAT: Final = 2

PlaceKind = Literal[
    "base_files",
    "footers",
    "log_blocks",
    "delete_blocks",
    "change_files",
    "journal",
    "history",
    "metadata_table",
    "leftovers",
    "views",
    "timeline",
    "ledger",
    "spark_scratch",
    "exports",
    "other",
]


def _since_format_2(**default: Any) -> Any:
    """Left out while empty, so that a receipt of format 1 is written again as it was sealed."""
    return Field(**default, exclude_if=lambda value: not value)


class Held(Frozen):
    rows: int
    basis: str
    first_until: date
    last_until: date


class Mentions(Frozen):
    """The rows of other people that mention the person in one column, in any version."""

    redacted: int = 0
    outstanding: int = 0


class MentionSearch(Frozen):
    had_values: bool
    """Whether the person's rows had a name, an address or a number to search for."""
    of_others: dict[str, int]
    """For each `table.column`, the rows that have such a value as somebody else's own."""
    unread: tuple[str, ...]
    """The tables that could not be searched."""


class TableAccount(Frozen):
    rows_deleted: int = 0
    rows_blanked: int = 0
    blanked_columns: tuple[str, ...] = ()
    held: Held | None = None
    keys_awaiting_consumers: int = 0
    """Personal keys, each in a delete that some consumer has yet to read."""
    awaited_change: int | None = None
    """The number of the last of those deletes."""
    numbers_kept_for_consumers: int = 0
    """Keys that are not personal. Their deletes stay in the journal like any other."""
    files_left: int = 0
    mentions: dict[str, Mentions] = _since_format_2(default_factory=dict)
    last_change: int | None = _since_format_2(default=None)
    """A consumer that has read this far has been told of the erasure."""


class Search(Frozen):
    at: datetime
    files: dict[PlaceKind, int]
    """How many were searched."""
    found: dict[PlaceKind, int]
    """How many of them held the person."""
    doubts: tuple[str, ...] = ()
    """What could not be decoded or accounted for."""
    tables_passed_over: tuple[str, ...] = ()
    """Their files declare no data of this subject, so they are searched only for mentions."""


class Copy(Frozen):
    """A place outside the register where the person may be."""

    status: Literal["verified", "attested", "outstanding"]
    detail: str
    at: datetime | None = None
    attested: Signature | None = None
    until: datetime | None = _since_format_2(default=None)
    """When the last lock on it ends."""


class Receipt(Frozen):
    format: Literal[1, 2] = RECEIPT_FORMAT
    erasure: int
    subject: str
    state: State = "requested"
    requested: Signature
    deadline: datetime
    hidden_at: datetime | None = None
    gone_from_register_at: datetime | None = None
    """Apart from the rows that are held."""
    gone_everywhere_at: datetime | None = None
    tables: dict[str, TableAccount] = Field(default_factory=dict)
    first_search: Search
    last_search: Search | None = None
    mention_search: MentionSearch | None = _since_format_2(default=None)
    copies: dict[str, Copy] = Field(default_factory=dict)
    writes_suppressed: int = 0
    lifted: Signature | None = None
    notes: tuple[str, ...] = ()

    number: int = 0
    """Its place in the chain, where each erasure has one receipt for each step."""
    event: str = ""
    issued_at: datetime | None = None
    previous: str = ""
    seal: str = ""
    """A keyed hash of all the rest, which the next receipt repeats as `previous`."""

    @property
    def outstanding(self) -> list[str]:
        return [name for name, copy in self.copies.items() if copy.status == "outstanding"]

    @property
    def awaits_old_versions(self) -> bool:
        return OLD_VERSIONS in self.outstanding

    @property
    def is_pending(self) -> bool:
        return self.state in ("requested", "hidden", "found_again")

    @property
    def holds(self) -> dict[str, Held]:
        return {name: table.held for name, table in self.tables.items() if table.held}

    @property
    def mentions_left(self) -> int:
        return sum(one.outstanding for t in self.tables.values() for one in t.mentions.values())

    @property
    def upstream_cleared(self) -> list[str]:
        """The sources and topics that are said not to have the person."""
        upstream = (name for name in self.copies if name.startswith(("source:", "kafka:")))
        return [name for name in upstream if self.copies[name].status != "outstanding"]
