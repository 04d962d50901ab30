"""Verifies a project's whole record, with no server, no secret and no trust in earlier checks."""

from dataclasses import dataclass
from pathlib import Path

from coexist_platform.core.errors import UsageError
from coexist_platform.project.approval import APPROVALS_FILE
from coexist_platform.project.approval_record import read_record
from coexist_platform.project.approvals_file import PINNED_FILE, lacks, pinned_text, record_text
from coexist_platform.project.signers import SIGNERS_FILE, read_signers


@dataclass(frozen=True)
class RecordAudit:
    signatures: int
    signers: list[str]
    first_key: str | None
    """Whoever holds it began the record, and all other authority comes from it."""
    head: str
    faults: list[UsageError]


def audit_record(root: Path, earlier: Path | None = None) -> RecordAudit:
    """Only an earlier copy can show that the newest lines have been cut off."""
    record = read_record(record_text(root / APPROVALS_FILE))
    copies = {PINNED_FILE: pinned_text(root)}
    copies |= {str(earlier): record_text(earlier)} if earlier else {}
    losses = (
        lacks(record, read_record(text, lambda _: True), copy) for copy, text in copies.items()
    )
    faults = [*record.damage, *filter(None, losses)]
    if not record.signers:
        faults.append(
            UsageError(
                APPROVALS_FILE, "It is not signed.", f"Add {SIGNERS_FILE}, and approve that."
            )
        )
    elif read_signers(root) != record.signers:
        cause = "It is not the list that was last signed."
        faults.append(UsageError(SIGNERS_FILE, cause, "Restore it, or have a signer approve it."))
    names = list(dict.fromkeys(seal.by for seal in record.seals))
    return RecordAudit(
        len(record.seals), names, next((s.key for s in record.seals), None), record.head, faults
    )
