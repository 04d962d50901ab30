"""Decisions (the table settings that need approval), proposals and signed approvals."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from coexist_platform.core.frozen import Frozen
from coexist_platform.core.signature import Signature, Signer
from coexist_platform.core.units import format_duration, format_moment
from coexist_platform.project.table_spec import TableFile, TableSpec

APPROVALS_FILE = "assets/approvals.jsonl"

Decisions = dict[str, Any]
"""Keys and values as they are written in a table file."""

# Recorded even at their defaults, so that a later release's defaults cannot change them.
_ALWAYS: dict[str, Any] = {
    **dict.fromkeys(("key", "type", "index", "retention", "engines"), True),
    "compaction": {"schedule", "budget", "max_wait"},
    "cleaning": {"schedule"},
}
_WHERE_GIVEN = (
    *("append_only", "partition_by", "concurrency", "hudi_cdc"),
    *("secondary_indexes", "expression_indexes", "hudi_options"),
    *("sources", "process", "parts", "history"),
    *("personal_data", "personal_key", "legal_hold", "erasure_deadline", "redact_mentions"),
)
# These need approval only if they change `gone_within`.
_PACE = ("compaction.schedule", "compaction.max_wait", "cleaning.schedule")


class Entry(Signature):
    """A line of the approvals file."""

    signers: tuple[str, ...] = Field(default=(), exclude=True)
    """Those whose SSH signatures have been verified for it."""

    @property
    def signed_by(self) -> str:
        return f"signed by {' and '.join(self.signers)}" if self.signers else "unsigned"


class Approval(Entry):
    format: Literal[1] = 1
    table: str
    digest: str
    decisions: Decisions

    @property
    def summary(self) -> str:
        why = f": {self.reason.rstrip('.')}" if self.reason else ""
        when = format_moment(self.at)
        return f"Approved by {self.by} on {when} ({self.digest[:12]}, {self.signed_by}){why}."


class Drop(Entry):
    """Ends a table's approval."""

    format: Literal[2] = 2
    table: str
    dropped: Literal[True] = True


class Action(Entry):
    """Any other decision, or who drafted the approval that follows."""

    format: Literal[3] = 3
    action: Literal["handover", "retire", "lift", "attest", "resources", "signers", "draft"]
    subject: str = ""
    details: dict[str, Any]


class Draft(Frozen):
    """An agent's text for a table file."""

    agent: str
    reason: str
    at: datetime
    replaces: str | None
    """The digest of the file that it was made from."""
    text: str = Field(default="", exclude=True)


@dataclass(frozen=True)
class SettingChange:
    setting: str
    old: Any
    new: Any

    def __str__(self) -> str:
        old, new = (shown(value) for value in (self.old, self.new))
        return f"{self.setting}: {new}" if self.old is None else f"{self.setting}: {old} -> {new}"


@dataclass(frozen=True)
class Proposal:
    """A table file whose decisions nobody has signed, or an agent's draft of one."""

    spec: TableSpec
    decisions: Decisions
    changes: tuple[SettingChange, ...]
    is_new: bool
    draft: Draft | None = None

    @property
    def command(self) -> str:
        return f"coexist approve {self.spec.name} --by NAME"

    @property
    def summary(self) -> str:
        settings = ", ".join(f"`{c.setting}`" for c in self.changes)
        if self.is_new:
            return f"Nobody has approved it, so it does not run. Run `{self.command}`."
        return (
            f"A proposal waits, to change {settings}. The table keeps its approved decisions "
            f"until `{self.command}`."
        )

    def signed(self, signer: Signer) -> Approval:
        digest = digest_of(self.spec.name, self.decisions)
        return Approval(
            **signer.facts, table=self.spec.name, digest=digest, decisions=self.decisions
        )


def decisions_of(file: TableFile) -> Decisions:
    given = as_written(file)
    decisions = file.model_dump(mode="json", by_alias=True, include=_ALWAYS)
    decisions |= {name: given[name] for name in _WHERE_GIVEN if name in given}
    decisions["engines"].sort()
    if file.type == "copy_on_write":
        del decisions["compaction"]
    if file.index.type != "bucket":
        del decisions["index"]["buckets"]
    return decisions


def under(decisions: Decisions, given: Mapping[str, Any]) -> dict[str, Any]:
    """A table file's contents, with these decisions in place of its own."""
    document = {n: v for n, v in given.items() if n not in (*_ALWAYS, *_WHERE_GIVEN)} | decisions
    for name in ("compaction", "cleaning"):
        if name in decisions:
            document[name] = given.get(name, {}) | decisions[name]
    return document


def unsigned_settings(file: TableFile) -> dict[str, Any]:
    """The settings that need no approval."""
    is_signed = {*_ALWAYS, *_WHERE_GIVEN} - {"compaction", "cleaning"}
    return {name: value for name, value in as_written(file).items() if name not in is_signed}


def changes_between(
    old: tuple[TableFile, Decisions] | None, new: tuple[TableFile, Decisions]
) -> tuple[SettingChange, ...]:
    before, after = (dict(_stated(*side)) if side else {} for side in (old, new))
    is_as_soon = before.get("gone_within") == after["gone_within"]
    return tuple(
        SettingChange(name, before.get(name), after.get(name))
        for name in after | before
        if canonical(before.get(name)) != canonical(after.get(name))
        and not (name in _PACE and is_as_soon)
    )


def digest_of(table: str, decisions: Decisions) -> str:
    signed = [table, decisions, list(decisions.get("sources", ()))]
    return hashlib.sha256(canonical(signed).encode()).hexdigest()


def _stated(file: TableFile, decisions: Decisions) -> Iterator[tuple[str, Any]]:
    yield from flattened(decisions)
    # The first source owns everything at the start.
    yield "source_order", list(file.sources) if len(file.sources) > 1 else None
    yield "gone_within", format_duration(file.gone_within)


def flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, dict) and name != "codes":
            yield from flattened(value, f"{prefix}{name}.")
        elif value != [] and (name, value) != ("global", False):
            yield prefix + name, value


def as_written(file: TableFile) -> dict[str, Any]:
    return file.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude={"name"})


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(shown, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {shown(part)}" for name, part in value.items()) + "}"
    return "none" if value is None else value if isinstance(value, str) else json.dumps(value)
