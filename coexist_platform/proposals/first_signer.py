"""Starts a project's signed record, with one person's key."""

from collections.abc import Callable
from pathlib import Path

from coexist_platform.core.errors import UsageError
from coexist_platform.core.signature import Signer
from coexist_platform.project.loader import load_project
from coexist_platform.project.signers import SIGNERS_FILE, signer_line
from coexist_platform.proposals.approving import approve
from coexist_platform.proposals.project_changes import ProjectChange, chosen_changes


def start_signing(
    root: Path, signer: Signer, confirm: Callable[[list[ProjectChange]], None]
) -> None:
    """`confirm` is asked if the signature covers more than the signer's own key."""
    if not signer.key:
        remedy = "Make one with `ssh-keygen -t ed25519`, or pass --key FILE."
        raise UsageError("--signer", "You have no SSH key.", remedy)
    (path := root / SIGNERS_FILE).write_text(signer_line(signer.by, signer.key), encoding="utf-8")
    try:
        project = load_project(root, to_review=True)
        if len(changes := chosen_changes(project, None)) > 1 or project.approvals:
            confirm(changes)
        approve(project, [], signer, changes)
    except BaseException:
        path.unlink()  # Unsigned, it would stop the project.
        raise
