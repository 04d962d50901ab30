"""Tools that draft table files. A draft is in assets/drafts/ until a person approves it."""

from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from coexist_platform.agent.pages import Answer, Offset, bounded, page, text_page
from coexist_platform.agent.session import Session
from coexist_platform.context import Context
from coexist_platform.core.errors import UsageError, suggest
from coexist_platform.core.signature import signed
from coexist_platform.project.agent_drafts import (
    as_proposal,
    digest_of_file,
    draft_paths,
    read_draft,
    save_draft,
    table_text,
)
from coexist_platform.project.approval import Draft, Proposal
from coexist_platform.project.project import Project
from coexist_platform.proposals import approving, proposing
from coexist_platform.proposals.drafter import ProposalRequest
from coexist_platform.proposals.mapping.drafting import with_mapping
from coexist_platform.proposals.reviews import table_review
from coexist_platform.proposals.trial import try_on_sample

Reason = Annotated[
    str,
    Field(min_length=1, max_length=500, description="Why, in one line, for the person who signs."),
]
_NEXT = "Nothing runs until a person runs `coexist approve`."


@dataclass(frozen=True)
class Drafting:
    session: Session

    def propose(
        self, reason: Reason, source: str | None = None, tables: list[str] | None = None
    ) -> Answer:
        """Drafts a file for each of a source's new tables, or a mapping into the register's own.

        `tables` are names or patterns. Each draft has its evidence in comments.
        """
        with self.session.drafting() as ctx:
            source, project = proposing.chosen_source(ctx.project, source), ctx.project
            request = ProposalRequest(tables or (), dry_run=True, stands_alone=True)
            outcome = proposing.propose(ctx, source, request, self.session.reporter)
        new = [
            one
            for one in outcome.tables
            if one.text and one.table not in project.written and one.table not in project.names
        ]
        texts = {one.table: one.text or "" for one in new}
        texts |= {
            m.table: with_mapping(self._text(project, m.table), source, m) for m in outcome.mappings
        }
        drafts = {table: self._draft(project, table, text, reason) for table, text in texts.items()}
        for table, draft in drafts.items():
            as_proposal(project, table, draft)
        for table, draft in drafts.items():
            save_draft(project.root, table, draft)
        warnings = {one.table: one.warnings for one in new if one.warnings}
        warnings |= {one.table: one.warnings for one in outcome.mappings if one.warnings}
        differences = {
            one.table: one.differences
            for one in outcome.tables
            if one.differences and one not in new
        }
        facts = {
            "drafted": list(drafts),
            "warnings": warnings,
            "worth_editing": differences,
            "skipped": outcome.skipped,
            "left_out": outcome.left_out,
            "problems": outcome.problems,
        }
        return {name: bounded(part) for name, part in facts.items()} | {"next": _NEXT}

    def read_table_file(self, table: str, offset: Offset = 0) -> Answer:
        """Its draft if it has one, and otherwise its file."""
        with self.session.drafting() as ctx:
            return text_page(self._text(ctx.project, table), offset)

    def draft_table_file(
        self, table: str, text: Annotated[str, Field(max_length=200_000)], reason: Reason
    ) -> Answer:
        """Drafts a table's whole YAML file: a new table, an edit, a mapping or a join.

        Returns what `approve` will show. A text that is not valid is refused, and not saved.
        """
        with self.session.drafting() as ctx:
            draft = self._draft(project := ctx.project, table, text, reason)
            proposals = {**project.proposals, table: as_proposal(project, table, draft)}
            review = _review(replace(ctx, project=replace(project, proposals=proposals)), table)
        save_draft(project.root, table, draft)
        return review | {"next": _NEXT}

    def review_draft(self, table: str) -> Answer:
        """The changes and the consequences that `approve` would show."""
        with self.session.drafting() as ctx:
            return _review(ctx, table)

    def try_draft(self, table: str) -> Answer:
        """Tries a draft on a sample of each source, and counts what would go wrong."""
        with self.session.drafting() as ctx:
            project = ctx.project
            is_settled = table in project.tables and table not in project.proposals
            spec = project.tables[table] if is_settled else _proposal(project, table).spec
            return page((try_on_sample(ctx, one) for one in spec.streams), 0)

    def discard_draft(self, table: str) -> Answer:
        """Removes a draft of your own."""
        paths = draft_paths(self.session.root)
        if table not in paths or read_draft(paths[table]).agent != self.session.agent:
            raise UsageError(f"Table {table}", "You have no draft of it.", "See `catalogue`.")
        paths[table].unlink()
        return {"discarded": table}

    def _draft(self, project: Project, table: str, text: str, reason: str) -> Draft:
        who, replaces = signed(self.session.agent, reason), None
        if table in project.names:
            replaces = digest_of_file(project.root, table)
        return Draft(agent=who.by, reason=who.reason, at=who.at, replaces=replaces, text=text)

    def _text(self, project: Project, table: str) -> str:
        if (proposal := project.proposals.get(table)) and proposal.draft:
            return proposal.draft.text
        if table not in project.names:
            raise UsageError(f"Table {table}", "It has no file.", suggest(table, project.names))
        return table_text(project.root, table) or ""


def _proposal(project: Project, table: str) -> Proposal:
    if path := draft_paths(project.root).get(table):
        as_proposal(project, table, read_draft(path))
    if table not in project.proposals:
        raise UsageError(f"Table {table}", "It has no draft.", suggest(table, project.proposals))
    return project.proposals[table]


def _review(ctx: Context, table: str) -> Answer:
    proposal = ctx.project.proposals.get(table) or _proposal(ctx.project, table)
    approving.require_sound(ctx, proposal)
    # A count of the rows that differ, under the agent's own mapping, could spell out a value.
    review: Answer = bounded(table_review(ctx, proposal, compares_rows=False))
    return review
