"""What a person is shown before they sign. Its fields are those of `approve --json`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from coexist_platform.context import Context
from coexist_platform.project.approval import Proposal, SettingChange
from coexist_platform.proposals.consequences import consequences
from coexist_platform.proposals.project_changes import ProjectChange


@dataclass
class Review:
    table: str
    """Or `assets/signers`, or `resources/`."""
    new: bool
    changes: Sequence[SettingChange]
    consequences: Sequence[str]
    drafted_by: str | None = None
    drafted_because: str | None = None
    approval: dict[str, Any] | None = None
    """The line of the record, once it has taken effect."""


def table_review(ctx: Context, proposal: Proposal, *, compares_rows: bool = True) -> Review:
    draft = proposal.draft
    facts = (
        proposal.spec.name,
        proposal.is_new,
        proposal.changes,
        consequences(ctx, proposal, compares_rows=compares_rows),
    )
    return Review(*facts, draft.agent, draft.reason) if draft else Review(*facts)


def project_review(change: ProjectChange) -> Review:
    return Review(change.file, False, change.changes, change.consequences)
