"""Loads a project folder into a `Project`."""

import os
import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path

from coexist_platform.core.errors import UsageError
from coexist_platform.core.names import safe_name
from coexist_platform.project.approval import APPROVALS_FILE, Proposal
from coexist_platform.project.approval_record import Approvals
from coexist_platform.project.approvals_file import not_yet_signed, read_approvals
from coexist_platform.project.defaults import DEFAULTS_FILE, read_defaults, with_defaults
from coexist_platform.project.join_links import linked_joins
from coexist_platform.project.project import Fallback, Project
from coexist_platform.project.settings import Settings
from coexist_platform.project.settings_files import merged_settings
from coexist_platform.project.signed_resources import (
    as_signed,
    changes_to_resources,
    signed_channels,
    waiting_resources,
)
from coexist_platform.project.signers import SIGNERS_FILE, Signers, read_signers
from coexist_platform.project.table_files import as_approved, fall_back, link_errors, read_table
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.project.yaml_file import YamlFile

_TABLE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")


def load_project(folder: Path | str, *, to_review: bool = False) -> Project:
    """Load a project with each table as last approved. Every entry point uses this.

    With `to_review`, resources/ is as it is written. Open nothing with such a project.
    """
    root = Path(folder).resolve()
    if not (root / "assets").is_dir():
        raise UsageError(
            str(root),
            "This is not a project: it has no assets/ folder.",
            "Run `coexist init` here, or pass --project DIR.",
        )
    resources = [YamlFile.read(p, f"resources/{p.name}") for p in yaml_files(root / "resources")]
    written_settings, approvals = merged_settings(resources), read_approvals(root)
    listed = read_signers(root)
    if listed and not approvals.signers and not to_review:
        raise not_yet_signed()
    settings = (
        written_settings if to_review else as_signed(root, resources, written_settings, approvals)
    )
    files, broken = _read_tables(root, settings)
    tables: dict[str, TableSpec] = {}
    proposals: dict[str, Proposal] = {}
    for name, (spec, file) in files.items():
        approved, proposal = as_approved(spec, file, approvals.latest.get(name), settings)
        if proposal:
            proposals[name] = proposal
            # Going back to an older approval could clean away what a newer one had kept.
            approved = approvals.doubts.get(name, approved)
        if isinstance(approved, UsageError):
            broken[name] = approved
        elif approved:
            tables[name] = approved
    fallbacks: dict[str, Fallback] = {}
    for name in (broken.keys() & approvals.latest.keys()) - {*files, *approvals.doubts}:
        if last := fall_back(root, approvals.latest[name], broken[name], settings):
            tables[name], fallbacks[name] = last
            del broken[name]
    new = {name: proposal.spec for name, proposal in proposals.items() if proposal.is_new}
    written = tables | {name: spec for name, (spec, _) in files.items()}
    broken |= {name: error for name, error in link_errors(written, broken).items() if name in new}
    broken |= link_errors(tables, {*broken, *new})
    tables, unlinked = linked_joins({n: t for n, t in tables.items() if n not in broken}, broken)
    broken |= unlinked
    return Project(
        root,
        settings,
        {name: spec for name, spec in sorted(tables.items()) if name not in broken},
        broken,
        proposals,
        approvals.latest,
        {name: fallback for name, fallback in fallbacks.items() if name not in broken},
        approvals.drops,
        list(_unsigned(written_settings, approvals, listed)),
    )


def _unsigned(
    settings: Settings, record: Approvals, listed: Signers | None
) -> Iterator[UsageError]:
    yield from record.damage[:1] if record.signers else ()
    if record.signers and listed != record.signers:
        cause = "It has been edited or removed. The list that was last signed applies."
        yield UsageError(
            SIGNERS_FILE, cause, f"Restore it, or run `coexist approve {SIGNERS_FILE}`."
        )
    if changes_to_resources(settings, record, has_signers=bool(record.signers)):
        yield waiting_resources("An edit waits for approval. What was last approved applies.")


def load_project_again(folder: Path | str) -> Project:
    """A cached `load_project` for frequent callers. Parses again only if an input has changed."""
    try:
        contents = tuple((path, path.read_bytes()) for path, _ in files_stamp(Path(folder)))
    except OSError:
        return load_project(folder)
    return _loaded(folder, (contents, frozenset(os.environ.items())))


@lru_cache(maxsize=1)
def _loaded(folder: Path | str, _inputs: Hashable) -> Project:
    return load_project(folder)


def load_alerts_only(folder: Path | str) -> Project:
    """Load only the alert channels, so that an alert can report an unreadable project."""
    root, channels = Path(folder).resolve(), Settings().alerts
    for path in yaml_files(root / "resources"):
        with suppress(UsageError, LookupError, TypeError):
            section = {"alerts": YamlFile.read(path, path.name).document["alerts"]}
            channels |= YamlFile(path.name, section).validate(Settings).alerts
    return Project(root, Settings(alerts=signed_channels(root, channels)), {})


def files_stamp(root: Path) -> list[tuple[Path, int]]:
    """Differs whenever a project's files have been edited, added or removed."""
    resources = [(path, path.lstat().st_mtime_ns) for path in yaml_files(root / "resources")]
    return (
        tables_stamp(root)
        + resources
        + [(p, p.lstat().st_mtime_ns) for p in root.glob(SIGNERS_FILE)]
    )


def tables_stamp(root: Path) -> list[tuple[Path, int]]:
    paths = [*yaml_files(root / "assets"), *root.glob(APPROVALS_FILE)]
    return [(path, path.lstat().st_mtime_ns) for path in paths]


def yaml_files(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.glob("*")
        if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith((".", "~", "#"))
    )


def require_table_name(name: str, place: str, taken: set[str]) -> None:
    if not _TABLE_NAME.fullmatch(name):
        raise UsageError(
            place,
            "A table is named by its file, in letters, digits and underscores.",
            f"Rename it to {safe_name(name).lstrip('_')[:100]}.yaml.",
        )
    if name.lower() in taken:
        raise UsageError(place, "Another file has the same table name.", "Remove or rename one.")


def _read_tables(
    root: Path, settings: Settings
) -> tuple[dict[str, tuple[TableSpec, YamlFile]], dict[str, UsageError]]:
    tables: dict[str, tuple[TableSpec, YamlFile]] = {}
    broken: dict[str, UsageError] = {}
    defaults, taken = cache(partial(read_defaults, root)), set[str]()
    for path in yaml_files(root / "assets"):
        if f"assets/{path.name}" == DEFAULTS_FILE:
            continue
        try:
            require_table_name(path.stem, f"assets/{path.name}", taken)
            taken.add(path.stem.lower())
            file = with_defaults(YamlFile.read(path, f"assets/{path.name}"), defaults())
            tables[path.stem] = read_table(path.stem, file, settings), file
        except UsageError as error:
            tables.pop(path.stem, None)
            broken[path.stem] = error
    return tables, broken
