"""Reads the lines of the approvals file into the decisions that count.

With signers, each command's lines end in a seal: an SSH signature over their digest, the project's
id and the seal before. So no line can be changed, moved or used again without breaking the chain.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from pydantic import AwareDatetime, Field

from coexist_platform.core.errors import UsageError, later_release
from coexist_platform.core.signature import Signature
from coexist_platform.io.ssh import verified_key
from coexist_platform.project.approval import (
    APPROVALS_FILE,
    Action,
    Approval,
    Drop,
    canonical,
    digest_of,
)
from coexist_platform.project.signers import Signers

Decision = Approval | Drop | Action
SECOND_SIGNER_WITHIN = timedelta(days=7)
_FORMAT = 3
_DAMAGED = "This line is not an approval as it was signed, so it counts for nothing."
_UNSIGNED = "No valid signature covers this line, so it counts for nothing."


class Seal(Signature):
    format: Literal[3] = 3
    at: AwareDatetime
    project: str
    previous: str
    """The id of the seal before. For the first, the digest of the unsigned lines before."""
    lines: int = Field(ge=1)
    digest: str
    key: str
    """The key's fingerprint."""
    signature: str = ""

    @property
    def message(self) -> str:
        return canonical(self.model_dump(mode="json", exclude={"signature"}))

    @property
    def id(self) -> str:
        return digest_of_lines([self.message])


class FirstSignature(NamedTuple):
    """Of a decision that takes two."""

    decision: Decision
    seal: Seal
    what: Any
    at: datetime


@dataclass
class Approvals:
    all: list[Approval | Drop] = field(default_factory=list)
    latest: dict[str, Approval] = field(default_factory=dict)
    damage: list[UsageError] = field(default_factory=list)
    doubts: dict[str, UsageError] = field(default_factory=dict)
    """For each table, a damaged line that may have been a later approval of it."""
    drops: dict[str, Drop] = field(default_factory=dict)
    """Each table's last."""
    decisions: list[Decision] = field(default_factory=list)
    """`all`, and every other decision that has taken effect."""
    resources: dict[str, Any] = field(default_factory=dict)
    signers: Signers | None = None
    seals: list[Seal] = field(default_factory=list)
    has_seals: bool = False
    """Valid or not."""
    lines: list[str] = field(default_factory=list)
    """Those that the seals cover, and the seals."""
    waiting: dict[tuple[str, str], FirstSignature] = field(default_factory=dict)

    @property
    def head(self) -> str:
        return self.seals[-1].id if self.seals else digest_of_lines(self.lines)

    def add(self, decision: Decision) -> None:
        self.decisions.append(decision)
        if isinstance(decision, Action):
            self.resources = decision.details if decision.action == "resources" else self.resources
            return
        self.all.append(decision)
        if isinstance(decision, Drop):
            self.drops[decision.table] = decision
            self.latest.pop(decision.table, None)
        else:
            self.latest[decision.table] = decision
        self.doubts.pop(decision.table, None)

    def time_of(self, seal: Seal) -> datetime:
        """A signer chooses the time, but cannot go back before the last signature."""
        return max(one.at for one in (*self.seals, seal))

    def add_sealed(self, decisions: Sequence[Decision], seal: Seal, signers: Signers) -> None:
        """`signers` are those under whom it was sealed."""
        is_first, at, changed = not self.seals, self.time_of(seal), None
        self.seals.append(seal)
        drafts = {about: what for kind, about, what in map(_gist, decisions) if kind == "draft"}
        for decision in decisions:
            kind, subject, what = _gist(decision)
            names: tuple[str, ...] = (seal.by,)
            if signers.needed_for(kind) == 2 and not is_first:
                this = FirstSignature(decision, seal, (what, drafts.get(subject)), at)
                first = self.waiting.pop((kind, subject), this)
                is_other = first.seal.by != seal.by and first.seal.key != seal.key
                if not (
                    is_other and first.what == this.what and at - first.at < SECOND_SIGNER_WITHIN
                ):
                    self.waiting[kind, subject] = this
                    continue
                names = (first.seal.by, seal.by)
            self.add(decision.but(signers=names))
            changed = Signers(what["list"]) if kind == "signers" else changed
        if changed:
            self.signers, self.waiting = changed, {}


def digest_of_lines(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode(errors="replace")).hexdigest()


def signers_in(decisions: Iterable[Decision]) -> Signers | None:
    lists = (
        d.details["list"] for d in decisions if isinstance(d, Action) and d.action == "signers"
    )
    return next(map(Signers, lists), None)


def read_record(text: str, is_verified: Callable[[str], bool] = lambda _: False) -> Approvals:
    """`is_verified` tells the seal lines whose signatures need not be checked again."""
    stripped = enumerate((line.strip() for line in text.split("\n")), 1)
    lines = [_Line(number, line, _parsed(number, line)) for number, line in stripped if line]
    seals = ((n, one.parsed) for n, one in enumerate(lines) if isinstance(one.parsed, Seal))
    record, start = Approvals(), next((max(0, n - seal.lines) for n, seal in seals), len(lines))
    record.has_seals = start < len(lines)
    for line in lines[:start]:
        record.lines.append(line.text)
        if isinstance(line.parsed, Decision):
            record.add(line.parsed)
        else:
            record.damage.append(error := _refusal(line, _DAMAGED))
            record.doubts |= dict.fromkeys(record.latest, error)
    unsealed: list[_Line] = []
    for line in lines[start:]:
        start = -line.parsed.lines if isinstance(line.parsed, Seal) else 0
        if start and _take(record, unsealed[start:], line, is_verified):
            record.damage += (_refusal(one, _UNSIGNED) for one in unsealed[:start])
            unsealed = []
        else:
            unsealed.append(line)
    record.damage += (_refusal(line, _UNSIGNED) for line in unsealed)
    return record


@dataclass(frozen=True)
class _Line:
    number: int
    text: str
    parsed: Decision | Seal | None


def _take(
    record: Approvals, own: Sequence[_Line], line: _Line, is_verified: Callable[[str], bool]
) -> bool:
    seal, decisions = line.parsed, [one.parsed for one in own if isinstance(one.parsed, Decision)]
    assert isinstance(seal, Seal)
    signers, last = record.signers or signers_in(decisions), (record.seals or [seal])[-1]
    wanted = (last.project, record.head, len(decisions), digest_of_lines(one.text for one in own))
    if not signers or (seal.project, seal.previous, seal.lines, seal.digest) != wanted:
        return False
    if any(decision.by != seal.by for decision in decisions):
        return False
    signed = (seal.by, seal.signature, seal.message, record.time_of(seal))
    if not (is_verified(line.text) or verified_key(signers.text, *signed) == seal.key):
        return False
    record.add_sealed(decisions, seal, signers)
    record.lines += (one.text for one in (*own, line))
    return True


def _gist(decision: Decision) -> tuple[str, str, Any]:
    """Its kind, what it is about, and what it says."""
    if isinstance(decision, Action):
        return decision.action, decision.subject, decision.details
    if isinstance(decision, Drop):
        return "drop", decision.table, None
    return "approve", decision.table, decision.digest


def _parsed(number: int, line: str) -> Decision | Seal | None:
    try:
        document = json.loads(line)
        if document.get("format", 0) > _FORMAT:
            raise later_release(f"{APPROVALS_FILE}:{number}", "this approval", document["format"])
        if "signature" in document:
            seal = Seal.model_validate(document)
            return seal if (seal.by + seal.signature.replace("\n", "")).isprintable() else None
        kinds: dict[str, type[Decision]] = {"dropped": Drop, "action": Action, "digest": Approval}
        one = next(kind for name, kind in kinds.items() if name in document).model_validate(
            document
        )
        if isinstance(one, Approval) and one.digest != digest_of(one.table, one.decisions):
            return None
        if (
            isinstance(one, Action)
            and one.action == "signers"
            and not isinstance(one.details["list"], str)
        ):
            return None
        return one.but(signers=()) if one.by.strip() else None
    except (AttributeError, LookupError, RecursionError, StopIteration, TypeError, ValueError):
        return None


def _refusal(line: _Line, cause: str) -> UsageError:
    return UsageError(
        f"{APPROVALS_FILE}:{line.number}", cause, "Restore it from git, or remove it."
    )
