"""The approvals file: append-only, with one line of JSON for each approval and each drop."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

from coexist_platform.core.errors import Reapproved, UsageError, later_release, unreadable
from coexist_platform.core.text import decode_text
from coexist_platform.io.atomic import replacing
from coexist_platform.io.locations import stamp_of
from coexist_platform.project.approval import APPROVALS_FILE, Approval, Drop, digest_of
from coexist_platform.project.project import Project

_FORMAT = 2
_ORDER = ("format", "table", "by", "at", "reason", "digest", "decisions", "dropped")


@dataclass
class Approvals:
    all: list[Approval | Drop] = field(default_factory=list)
    latest: dict[str, Approval] = field(default_factory=dict)
    damage: list[UsageError] = field(default_factory=list)
    doubts: dict[str, UsageError] = field(default_factory=dict)
    """For each table, a damaged line that may have been a later approval of it."""
    drops: dict[str, Drop] = field(default_factory=dict)
    """Each table's last."""

    def add(self, approval: Approval | Drop) -> None:
        self.all.append(approval)
        if isinstance(approval, Drop):
            self.drops[approval.table] = approval
            self.latest.pop(approval.table, None)
        else:
            self.latest[approval.table] = approval
        self.doubts.pop(approval.table, None)


def read_approvals(root: Path) -> Approvals:
    approvals = Approvals()
    for number, line in enumerate(decode_text(_content(root)).split("\n"), 1):
        place = f"{APPROVALS_FILE}:{number}"
        try:
            if line.strip():
                approvals.add(_approval(line, place))
        except (AttributeError, RecursionError, TypeError, ValueError):
            cause = "This line is not an approval as it was signed, so it counts for nothing."
            error = UsageError(place, cause, "Restore it from git, or remove it.")
            approvals.damage.append(error)
            approvals.doubts |= dict.fromkeys(approvals.latest, error)
    return approvals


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


def append_approvals(root: Path, approvals: Sequence[Approval | Drop]) -> None:
    """Append atomically, since tables that refer to each other must change together."""
    path, lock = root / APPROVALS_FILE, root / ".coexist" / "run" / "approvals.lock"
    documents = (approval.model_dump(mode="json") for approval in approvals)
    ordered = ({name: d[name] for name in _ORDER if name in d} for d in documents)
    lines = [json.dumps(document, ensure_ascii=False) + "\n" for document in ordered]
    lock.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock), replacing(path, path.with_name(".approvals.draft")) as out:
        earlier = decode_text(_content(root)).encode()
        ending = b"" if earlier[-1:] in b"\n" else b"\n"
        out.write(earlier + ending + "".join(lines).encode())


def _approval(line: str, place: str) -> Approval | Drop:
    document = json.loads(line)
    if document.get("format", 0) > _FORMAT:
        raise later_release(place, "this approval", document["format"])
    if "dropped" in document:
        return Drop.model_validate(document)
    approval = Approval.model_validate(document)
    if approval.digest != digest_of(approval.table, approval.decisions) or not approval.by.strip():
        raise ValueError
    return approval


def _content(root: Path) -> bytes:
    try:
        return (root / APPROVALS_FILE).read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise unreadable(APPROVALS_FILE, error) from None
