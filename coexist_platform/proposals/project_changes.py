"""Edits to assets/signers and to resources/, as proposals for a person to sign."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from coexist_platform.core.signature import Signer
from coexist_platform.core.units import count
from coexist_platform.io import ssh
from coexist_platform.project.approval import Action, SettingChange, shown
from coexist_platform.project.approval_record import Approvals
from coexist_platform.project.approvals_file import read_approvals
from coexist_platform.project.project import Project
from coexist_platform.project.signed_resources import (
    RESOURCES,
    changes_to_resources,
    signed_parts,
    waiting_resources,
)
from coexist_platform.project.signers import SIGNERS_FILE, Signers, read_signers

FILES = (SIGNERS_FILE, RESOURCES)
"""What `approve` takes beside the names of tables."""


@dataclass(frozen=True)
class ProjectChange:
    file: str
    action: Literal["signers", "resources"]
    details: dict[str, Any]
    changes: Sequence[SettingChange]
    consequences: Sequence[str]
    is_first: bool = False
    """Whether it begins the signed record."""

    @property
    def moves_data(self) -> bool:
        return self.action == "resources" and any(one.setting != "agents" for one in self.changes)

    def signed(self, signer: Signer) -> Action:
        return Action(**signer.facts, action=self.action, details=self.details)


def chosen_changes(project: Project, names: Collection[str] | None) -> list[ProjectChange]:
    """Those that are named, or all. The project is loaded to review."""
    record = read_approvals(project.root)
    found = [*_of_signers(project, record), *_of_resources(project, record)]
    if not names or any(change.is_first for change in found):
        return found
    for change in found:
        # A table that is approved would run against what resources/ had before.
        is_apart = change.file in names or not record.signers or set(names) <= set(FILES)
        if change.moves_data and not is_apart:
            raise waiting_resources("An edit waits for approval, and the tables may depend on it.")
    return [change for change in found if change.file in names]


def _of_signers(project: Project, record: Approvals) -> Iterator[ProjectChange]:
    if (listed := read_signers(project.root)) in (None, record.signers):
        return
    assert listed is not None
    listed.require_usable()
    old, new = (_people(one) if one else {} for one in (record.signers, listed))
    changes = [
        SettingChange(n, old.get(n), new.get(n)) for n in new | old if old.get(n) != new.get(n)
    ]
    told = [f"Two signers are needed for: {', '.join(listed.two_signers) or 'nothing'}."]
    if not record.signers:
        told.append("From now on, a decision counts only with the signature of a listed key.")
        told += [
            f"You also vouch for the {count(len(record.latest), 'approval')} in force."
        ] * bool(record.latest)
    yield ProjectChange(
        SIGNERS_FILE, "signers", {"list": listed.text}, changes, told, not record.signers
    )


def _people(signers: Signers) -> dict[str, list[str]]:
    """Each one's keys, with any options."""
    found: dict[str, list[str]] = {}
    for names, options, key in signers.entries:
        found.setdefault(names, []).append(f"{options}{ssh.fingerprint(key)}")
    return found


def _of_resources(project: Project, record: Approvals) -> Iterator[ProjectChange]:
    has_signers, settings = bool(record.signers or read_signers(project.root)), project.settings
    if not (changes := changes_to_resources(settings, record, has_signers=has_signers)):
        return
    told = [
        f"The agent {name} may read the key and {shown(list(columns))} of {table}, in every row."
        for name, grant in settings.agents.items()
        for table, columns in grant.tables.items()
        if any(change.setting == "agents" for change in changes)
    ]
    details = signed_parts(settings, has_signers=has_signers)
    yield ProjectChange(RESOURCES, "resources", details, changes, told)
