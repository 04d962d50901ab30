"""Chooses the proposals to sign, and refuses a choice that would leave a table unable to run."""

from collections.abc import Sequence
from contextlib import suppress

from coexist_platform.context import Context
from coexist_platform.core.errors import UsageError
from coexist_platform.core.signature import Signer
from coexist_platform.joins.plan import plan_now
from coexist_platform.migration.write_back.review import require_reversible
from coexist_platform.project.agent_drafts import adopt_draft, digest_of_text
from coexist_platform.project.approval import Action, Approval, Proposal
from coexist_platform.project.approval_record import Decision
from coexist_platform.project.approvals_file import append_approvals
from coexist_platform.project.loader import load_project
from coexist_platform.project.project import Project
from coexist_platform.project.table_files import link_errors, remember_settings
from coexist_platform.proposals.project_changes import ProjectChange


def chosen_proposals(project: Project, names: Sequence[str] | None) -> list[Proposal]:
    """The pending proposals of the named tables, or of all tables."""
    names = project.matching(names or ())
    for name in set(names) - project.proposals.keys():
        if name in project.file_errors:
            raise project.file_errors[name]
        project.table(name)
    chosen = [p for name, p in project.proposals.items() if name in (names or [name])]
    _require_links(project, chosen)
    for spec in (one for proposal in chosen for one in proposal.spec.streams if one.source.root):
        plan_now(project, spec)
    return chosen


def require_deliverable(ctx: Context, proposals: Sequence[Proposal]) -> None:
    for spec in (one for proposal in proposals for one in proposal.spec.write_back_streams):
        require_reversible(ctx, spec)


def require_sound(ctx: Context, proposal: Proposal) -> None:
    """Raises what `approve --all` would, for this one table."""
    project = ctx.project
    if error := link_errors(project.written, project.broken.keys() - project.proposals.keys()).get(
        proposal.spec.name
    ):
        raise error
    for spec in (one for one in proposal.spec.streams if one.source.root):
        plan_now(project, spec)
    require_deliverable(ctx, [proposal])


def approve(
    project: Project,
    proposals: Sequence[Proposal],
    signer: Signer,
    changes: Sequence[ProjectChange] = (),
) -> list[Decision]:
    """Sign the proposals as they were loaded, so a later edit needs its own approval.

    Returns what has taken effect. The rest waits for a second signer.
    """
    decisions: list[Decision] = [change.signed(signer) for change in changes]
    for proposal in proposals:
        if draft := proposal.draft:
            details = {
                "agent": draft.agent,
                "reason": draft.reason,
                "text": digest_of_text(draft.text),
            }
            decisions.append(
                Action(**signer.facts, action="draft", subject=proposal.spec.name, details=details)
            )
        decisions.append(proposal.signed(signer))
    done = append_approvals(project.root, decisions, signer) if decisions else []
    approved = {one.table for one in done if isinstance(one, Approval)}
    for proposal in (proposal for proposal in proposals if proposal.spec.name in approved):
        if proposal.draft:
            adopt_draft(project.root, proposal.spec.name, proposal.draft)
        remember_settings(project, proposal.spec)
    if changes:
        with suppress(UsageError):  # So that resources/ is remembered as it was signed.
            load_project(project.root)
    return done


def approve_all(project: Project, signer: Signer) -> list[Decision]:
    return approve(project, chosen_proposals(project, None), signer)


def _require_links(project: Project, chosen: Sequence[Proposal]) -> None:
    unknown = project.broken.keys() - project.proposals.keys()
    after = {**project.tables, **{proposal.spec.name: proposal.spec for proposal in chosen}}
    written = project.written
    faults_of_files = link_errors(written, unknown)
    faults_already = link_errors(project.tables, unknown).keys() - {p.spec.name for p in chosen}
    for name, error in link_errors(after, unknown).items():
        if name in faults_already:
            continue
        if name in faults_of_files:
            raise faults_of_files[name]
        spec = written[name]
        linked = {rule.through for rule in spec.personal_data if rule.through} | {
            name,
            *spec.inputs,
        }
        linked |= {table for s in spec.sources.values() for table in s.references.values()}
        left_out = sorted((linked & project.proposals.keys()) - {p.spec.name for p in chosen})
        cause = "It is linked to a table whose own proposal would be left waiting."
        raise UsageError(error.place, cause, f"Approve {' and '.join(left_out) or 'all'} as well.")
