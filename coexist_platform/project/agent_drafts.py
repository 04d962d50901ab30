"""An agent's drafts of table files. They lie apart, so that no key runs unapproved."""

import json
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from coexist_platform.core.errors import UsageError
from coexist_platform.core.text import decode_text
from coexist_platform.io.atomic import replacing
from coexist_platform.project.approval import (
    Draft,
    Proposal,
    SettingChange,
    canonical,
    changes_between,
    decisions_of,
    flattened,
    unsigned_settings,
)
from coexist_platform.project.approval_record import digest_of_lines
from coexist_platform.project.defaults import read_defaults, with_defaults
from coexist_platform.project.loader import require_table_name, yaml_files
from coexist_platform.project.project import Project
from coexist_platform.project.table_files import decisions_in, read_table
from coexist_platform.project.yaml_file import YamlFile

DRAFTS_FOLDER = "assets/drafts"
_HEADER = "# drafted: "


def table_path(root: Path, table: str) -> Path:
    found = (path for path in yaml_files(root / "assets") if path.stem == table)
    return next(found, root / "assets" / f"{table}.yaml")


def table_text(root: Path, table: str) -> str | None:
    return decode_text(path.read_bytes()) if (path := table_path(root, table)).is_file() else None


def digest_of_file(root: Path, table: str) -> str | None:
    text = table_text(root, table)
    return text and digest_of_text(text)


def digest_of_text(text: str) -> str:
    return digest_of_lines(text.splitlines())[:32]


def draft_paths(root: Path) -> dict[str, Path]:
    return {path.stem: path for path in yaml_files(root / DRAFTS_FOLDER)}


def read_draft(path: Path) -> Draft:
    header, _, text = decode_text(path.read_bytes()).partition("\n")
    try:
        return Draft.model_validate_json(header.removeprefix(_HEADER)).but(text=text)
    except ValidationError:
        cause = "Its first line does not say who drafted it."
        raise UsageError(f"{DRAFTS_FOLDER}/{path.name}", cause, "Remove the file.") from None


def save_draft(root: Path, table: str, draft: Draft) -> None:
    (folder := root / DRAFTS_FOLDER).mkdir(exist_ok=True)
    with replacing(folder / f"{table}.yaml", folder / f".{table}.draft") as out:
        header = _HEADER + json.dumps(draft.model_dump(mode="json"))
        out.write(f"{header}\n{draft.text}".encode(errors="replace"))


def adopt_draft(root: Path, table: str, draft: Draft) -> None:
    """The text that was reviewed becomes the table's file, whatever the agent has written since."""
    path = table_path(root, table)
    with replacing(path, path.with_name(f".{path.name}.draft")) as out:
        out.write(draft.text.encode())
    if (stored := draft_paths(root).get(table)) and read_draft(stored) == draft:
        stored.unlink()


def with_drafts(project: Project) -> tuple[Project, dict[str, UsageError]]:
    """Each draft as its table's proposal, and why some cannot be."""
    proposals, errors = dict(project.proposals), {}
    for table, path in draft_paths(project.root).items():
        try:
            proposals[table] = as_proposal(project, table, read_draft(path))
        except UsageError as error:
            errors[table] = error
    return replace(project, proposals=proposals), errors


def as_proposal(project: Project, table: str, draft: Draft) -> Proposal:
    place, others = (
        f"{DRAFTS_FOLDER}/{table}.yaml",
        {*project.names, *draft_paths(project.root)} - {table},
    )
    require_table_name(table, place, {name.lower() for name in others})
    if draft.replaces != digest_of_file(project.root, table):
        cause = f"assets/{table}.yaml has been edited since this was drafted."
        raise UsageError(place, cause, "Have it drafted again, or remove it.")
    own = YamlFile.of_bytes(draft.text.encode(errors="replace"), place)
    _require_no_new_variable(project.root, table, own)
    spec = read_table(
        table, file := with_defaults(own, read_defaults(project.root)), project.settings
    )
    old, decisions = project.tables.get(table), decisions_in(spec, file)
    before = (old, decisions_of(old) | project.approvals[table].decisions) if old else None
    changes = {change.setting: change for change in changes_between(before, (spec, decisions))}
    was, now = (dict(flattened(unsigned_settings(one))) if one else {} for one in (old, spec))
    for name in (
        name for name in now | was if canonical(was.get(name)) != canonical(now.get(name))
    ):
        changes.setdefault(name, SettingChange(name, was.get(name), now.get(name)))
    return Proposal(spec, decisions, tuple(changes.values()), table not in project.approvals, draft)


def _require_no_new_variable(root: Path, table: str, file: YamlFile) -> None:
    """Its value would come back in the review, and may be a secret."""
    if not (used := set(file.variables())):
        return
    path = table_path(root, table)
    known = YamlFile.read(path, f"assets/{path.name}").variables() if path.exists() else []
    for location, _ in used.difference(known):
        cause = "A draft cannot use an environment variable."
        raise UsageError(
            file.place(location), cause, "Write the value, or `$${` for the text `${`."
        )
