"""Reads a table file, and separates what is approved from what awaits approval."""

import json
import uuid
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from coexist_platform.core.errors import UsageError, suggest
from coexist_platform.io.atomic import replacing
from coexist_platform.project.approval import (
    APPROVALS_FILE,
    Approval,
    Decisions,
    Proposal,
    as_written,
    changes_between,
    decisions_of,
    digest_of,
    under,
    unsigned_settings,
)
from coexist_platform.project.erasability import broken_links, require_erasable
from coexist_platform.project.join_links import linked_joins
from coexist_platform.project.project import Fallback, Project
from coexist_platform.project.references import broken_references
from coexist_platform.project.reserved_options import why_reserved
from coexist_platform.project.settings import Settings, as_property
from coexist_platform.project.table_spec import TableFile, TableSpec
from coexist_platform.project.yaml_file import YamlFile


def read_table(name: str, file: YamlFile, settings: Settings) -> TableSpec:
    spec = TableSpec.model_construct(name=name, **dict(file.validate(TableFile)))
    for source in spec.sources if settings.sources else ():
        if source not in settings.sources:
            raise UsageError(
                file.place(["sources", source]),
                f"No file in resources/ describes the source `{source}`.",
                suggest(source, settings.sources),
            )
    for option in spec.hudi_options:
        if why := why_reserved(option):
            raise UsageError(
                file.place(["hudi_options", option]), f"`{option}` {why}.", "Remove it."
            )
    require_erasable(spec, file)
    return spec


def as_approved(
    spec: TableSpec, file: YamlFile, approval: Approval | None, settings: Settings
) -> tuple[TableSpec | UsageError | None, Proposal | None]:
    """The approved spec (or why it cannot run), and any proposal awaiting approval."""
    edited = spec, decisions_in(spec, file)
    if approval is None:
        return None, Proposal(*edited, changes_between(None, edited), is_new=True)
    if approval.digest == digest_of(spec.name, edited[1]):
        return spec, None
    signed = _as_signed(approval, as_written(spec))
    try:
        approved = read_table(spec.name, signed, settings)
    except UsageError as error:
        cause = f"It cannot run as it was approved. {error.cause}"
        refusal = UsageError(spec.file, cause, f"Run `coexist approve {spec.name}`.")
        return refusal, Proposal(*edited, changes_between(None, edited), is_new=False)
    if changes := changes_between((approved, decisions_in(approved, signed)), edited):
        return approved, Proposal(*edited, changes, is_new=False)
    return spec, None


def fall_back(
    root: Path, approval: Approval, error: UsageError, settings: Settings
) -> tuple[TableSpec, Fallback] | None:
    """The last approved spec of a table whose file is broken. None if that cannot run either."""
    with suppress(OSError, ValueError, UsageError):
        remembered = json.loads(_settings_path(root, approval.table).read_bytes())
        signed = _as_signed(approval, remembered["settings"])
        return read_table(approval.table, signed, settings), Fallback(error, has_settings=True)
    with suppress(UsageError):
        signed = _as_signed(approval, {})
        return read_table(approval.table, signed, settings), Fallback(error, has_settings=False)
    return None


def remember_settings(project: Project, spec: TableSpec) -> None:
    """Save the settings that need no approval, so a broken file keeps limits such as on deletes."""
    path = _settings_path(project.root, spec.name)
    content = json.dumps({"format": 1, "settings": unsigned_settings(spec)}).encode()
    if spec.name not in project.fallbacks and not (path.exists() and path.read_bytes() == content):
        with replacing(path, path.with_suffix(f".{uuid.uuid4().hex}")) as out:
            out.write(content)


def forget_settings(project: Project, table: str) -> None:
    _settings_path(project.root, table).unlink(missing_ok=True)


def _settings_path(root: Path, table: str) -> Path:
    return root / ".coexist" / "settings" / f"{table}.json"


def _as_signed(approval: Approval, given: Mapping[str, Any]) -> YamlFile:
    # Environment variables were expanded before approval, except in `hudi_options`.
    return YamlFile(APPROVALS_FILE, under(approval.decisions, given), expands=("hudi_options",))


def link_errors(tables: Mapping[str, TableSpec], unknown: Collection[str]) -> dict[str, UsageError]:
    """Errors for broken joins, `through` and `references`. Only a join needs `unknown` to run."""
    tables, errors = linked_joins(tables, unknown)
    return broken_links(tables, unknown) | broken_references(tables, unknown) | errors


def decisions_in(spec: TableSpec, file: YamlFile) -> Decisions:
    """The decisions to sign. `${NAME}` in `hudi_options` stays unexpanded: it may be a secret."""
    decisions = decisions_of(spec)
    for option, written in (file.document.get("hudi_options") or {}).items():
        if "${" in str(written):
            decisions["hudi_options"][option] = as_property(written)
    return decisions
