"""The approvals file: append-only, with one line of JSON for each decision and each seal.

A running project pins the signed lines that it has seen, so that removing some gains nothing.
"""

import json
import uuid
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from coexist_platform.core.errors import CoexistError, Reapproved, UsageError, unreadable
from coexist_platform.core.signature import Signer
from coexist_platform.core.text import decode_text
from coexist_platform.io import ssh
from coexist_platform.io.atomic import replacing
from coexist_platform.io.locations import stamp_of
from coexist_platform.project.approval import APPROVALS_FILE, Action
from coexist_platform.project.approval_record import (
    Approvals,
    Decision,
    Seal,
    digest_of_lines,
    read_record,
    signers_in,
)
from coexist_platform.project.project import Project
from coexist_platform.project.signers import SIGNERS_FILE, Signers, read_signers

PINNED_FILE = ".coexist/settings/approvals.jsonl"
_FIRST = ("format", "table", "action", "subject", "by", "at", "reason", "digest")


class AwaitsSecondSigner(CoexistError):
    def __init__(self, place: str) -> None:
        cause = f"Your signature is in {APPROVALS_FILE}, and this takes two."
        super().__init__(place, cause, "Have another signer run the same command within a week.")


def read_approvals(root: Path) -> Approvals:
    """Raises if a signed file is damaged, and no sound one has been pinned to go on with."""
    pinned = read_record(pinned_text(root), lambda _: True)
    text = record_text(root / APPROVALS_FILE)
    record = read_record(text, set(pinned.lines).__contains__)
    if pinned.seals and (loss := lacks(record, pinned, PINNED_FILE)):
        pinned.damage = [loss, *record.damage]
        return pinned
    if record.damage and not pinned.seals and (record.has_seals or (root / SIGNERS_FILE).exists()):
        raise record.damage[0]
    if len(record.seals) > len(pinned.seals):
        with suppress(OSError):  # A reader may have no right to write.
            _pin(root, record)
    return record


def lacks(record: Approvals, earlier: Approvals, copy: str) -> UsageError | None:
    """Unless the record goes on from an earlier one."""
    if record.lines[: len(earlier.lines)] == earlier.lines:
        return None
    remedy = "Restore it from git. If they are of an abandoned branch, remove the copy."
    return UsageError(
        APPROVALS_FILE, f"It lacks, or has changed, decisions that {copy} has.", remedy
    )


def pinned_text(root: Path) -> str:
    with suppress(FileNotFoundError, PermissionError):
        return (root / PINNED_FILE).read_text(encoding="utf-8")
    return ""


def record_text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes())
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise unreadable(path, error) from None


def private_folder_of(path: Path) -> Path:
    """For a file in a folder of .coexist/, before anything else has made that."""
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(0o700, exist_ok=True)
    return path.parent


def require_latest(project: Project, table: str) -> None:
    """Raise if the table was approved again since loading. Cheap enough to call for each batch."""
    path = project.root / APPROVALS_FILE
    latest = _latest_digests(project.root, stamp_of(path) if path.exists() else None).get(table)
    if latest not in (None, project.approvals[table].digest):
        raise Reapproved(
            f"Table {table}", "It has been approved anew, or dropped.", "Run the command again."
        )


@lru_cache(maxsize=1)
def _latest_digests(root: Path, _stamp: Hashable) -> dict[str, str]:
    approvals = read_approvals(root)
    latest = {table: approval.digest for table, approval in approvals.latest.items()}
    return dict.fromkeys(approvals.drops, "") | latest


def append_approvals(
    root: Path, decisions: Sequence[Decision], signer: Signer | None = None
) -> list[Decision]:
    """Appends atomically, since tables that refer to each other must change together.

    Returns those that have taken effect. The others wait for a second signer.
    """
    path, lock = root / APPROVALS_FILE, root / ".coexist" / "run" / "approvals.lock"
    lines = [_line(decision.model_dump(mode="json")) for decision in decisions]
    private_folder_of(lock)
    with FileLock(lock):
        record, earlier = read_approvals(root), record_text(path)
        if signers := record.signers or signers_in(decisions):
            assert signer is not None
            lines.append(_line(_seal(record, lines, signers, signer).model_dump(mode="json")))
        elif read_signers(root):
            raise not_yet_signed()
        ending = "" if earlier[-1:] in "\n" else "\n"
        with replacing(path, path.with_name(".approvals.draft")) as out:
            out.write("".join([earlier, ending, *(f"{line}\n" for line in lines)]).encode())
        return read_approvals(root).decisions[len(record.decisions) :]


def authorise(root: Path, signer: Signer, action: Any, subject: str, **details: Any) -> None:
    """In a project with signers, a decision in the ledger is first signed here."""
    if read_approvals(root).signers:
        decision = Action(**signer.facts, action=action, subject=subject, details=details)
        if not append_approvals(root, [decision], signer):
            raise AwaitsSecondSigner(f"{action} {subject}")


def not_yet_signed() -> UsageError:
    cause = f"{APPROVALS_FILE} has no signature for it, so no decision counts."
    return UsageError(SIGNERS_FILE, cause, f"Run `coexist approve {SIGNERS_FILE} --by NAME`.")


def _seal(record: Approvals, lines: Sequence[str], signers: Signers, signer: Signer) -> Seal:
    for error in record.damage:  # A signature on top of it would fork the record.
        raise error
    key = signers.key_of(signer)
    seal = Seal(
        by=signer.by,
        at=signer.at,
        project=record.seals[0].project if record.seals else uuid.uuid4().hex,
        previous=record.head,
        lines=len(lines),
        digest=digest_of_lines(lines),
        key=ssh.fingerprint(key),
    )
    signature, at = ssh.sign(key, seal.message), record.time_of(seal)
    if ssh.verified_key(signers.text, seal.by, signature, seal.message, at) != seal.key:
        cause = f"As last signed, it does not list the key {seal.key} for {seal.by}."
        raise UsageError(
            SIGNERS_FILE, cause, "Pass your own --by and --key, or have a signer add them."
        )
    return seal.but(signature=signature)


def _line(document: dict[str, Any]) -> str:
    return json.dumps(
        {n: document[n] for n in _FIRST if n in document} | document, ensure_ascii=False
    )


def _pin(root: Path, record: Approvals) -> None:
    folder, text = private_folder_of(path := root / PINNED_FILE), "\n".join(record.lines)
    with FileLock(folder / "approvals.lock"):
        if text.startswith(pinned_text(root)):  # Or another process has pinned a later one.
            with replacing(path, folder / "approvals.draft") as out:
                out.write(text.encode())
