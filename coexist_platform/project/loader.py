"""Loads a project folder into a `Project`."""

import os
import re
from collections.abc import Hashable
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from coexist_platform.core.errors import UsageError
from coexist_platform.core.names import safe_name
from coexist_platform.project.approval import APPROVALS_FILE, Proposal
from coexist_platform.project.approvals_file import read_approvals
from coexist_platform.project.defaults import DEFAULTS_FILE, read_defaults, with_defaults
from coexist_platform.project.join_links import linked_joins
from coexist_platform.project.project import Fallback, Project
from coexist_platform.project.settings import Settings, SourceSettings
from coexist_platform.project.table_files import as_approved, fall_back, link_errors, read_table
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.project.yaml_file import YamlFile

_TABLE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")


def load_project(folder: Path | str) -> Project:
    """Load a project with each table as last approved. Every entry point uses this."""
    root = Path(folder).resolve()
    if not (root / "assets").is_dir():
        raise UsageError(
            str(root),
            "This is not a project: it has no assets/ folder.",
            "Run `coexist init` here, or pass --project DIR.",
        )
    settings, approvals = _read_settings(root), read_approvals(root)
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
    )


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
    return Project(root, Settings(alerts=channels), {})


def files_stamp(root: Path) -> list[tuple[Path, int]]:
    """Differs whenever a project's files have been edited, added or removed."""
    resources = [(path, path.lstat().st_mtime_ns) for path in yaml_files(root / "resources")]
    return tables_stamp(root) + resources


def tables_stamp(root: Path) -> list[tuple[Path, int]]:
    paths = [*yaml_files(root / "assets"), *root.glob(APPROVALS_FILE)]
    return [(path, path.lstat().st_mtime_ns) for path in paths]


def yaml_files(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.glob("*")
        if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith((".", "~", "#"))
    )


def _check_name(path: Path, taken: set[str]) -> None:
    place = f"assets/{path.name}"
    if not _TABLE_NAME.fullmatch(path.stem):
        raise UsageError(
            place,
            "A table is named by its file, in letters, digits and underscores.",
            f"Rename it to {safe_name(path.stem).lstrip('_')[:100]}.yaml.",
        )
    if path.stem.lower() in taken:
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
            _check_name(path, taken)
            taken.add(path.stem.lower())
            file = with_defaults(YamlFile.read(path, f"assets/{path.name}"), defaults())
            tables[path.stem] = read_table(path.stem, file, settings), file
        except UsageError as error:
            tables.pop(path.stem, None)
            broken[path.stem] = error
    return tables, broken


def _read_settings(root: Path) -> Settings:
    """Merge the files in resources/. A source may span files, such as one for its connector."""
    sections: dict[str, Any] = {}
    sources: dict[str, SourceSettings] = {}
    first_seen: dict[tuple[str, ...], str] = {}
    for path in yaml_files(root / "resources"):
        file = YamlFile.read(path, f"resources/{path.name}")
        settings = file.validate(Settings)
        given = settings.model_fields_set - {"sources"}
        locations: list[tuple[str, ...]] = [(name,) for name in given]
        for name, source in settings.sources.items():
            parts = {part: getattr(source, part) for part in sorted(source.model_fields_set)}
            locations += [("sources", name, part) for part in parts]
            sources[name] = sources.get(name, source).but(**parts)
        for location in locations:
            if location in first_seen:
                cause = f"`{'.'.join(location)}` is also set at {first_seen[location]}."
                raise UsageError(file.place(location), cause, "Keep one of them.")
            first_seen[location] = file.place(location)
        sections |= {name: getattr(settings, name) for name in given}
    return Settings(sources=sources, **sections)
