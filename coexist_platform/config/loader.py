"""A project folder, read into a Project."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from coexist_platform.config.erasability import broken_links, require_erasable
from coexist_platform.config.references import broken_references
from coexist_platform.config.reserved_options import why_reserved
from coexist_platform.config.yaml_file import YamlFile
from coexist_platform.model.errors import UsageError, suggest
from coexist_platform.model.names import safe_name
from coexist_platform.model.project import Project
from coexist_platform.model.settings import Settings
from coexist_platform.model.table_spec import TableFile, TableSpec

_TABLE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")


def load_project(folder: Path | str) -> Project:
    root = Path(folder).resolve()
    if not (root / "assets").is_dir():
        raise UsageError(
            str(root),
            "This is not a project: it has no assets/ folder.",
            "Run `coexist init` here, or pass --project DIR.",
        )
    settings = _read_settings(root)
    tables: dict[str, TableSpec] = {}
    broken: dict[str, UsageError] = {}
    for path in yaml_files(root / "assets"):
        try:
            _check_name(path, [*tables, *broken])
            tables[path.stem] = _read_table(path, settings)
        except UsageError as error:
            tables.pop(path.stem, None)
            broken[path.stem] = error
    broken |= broken_links(tables, broken) | broken_references(tables, broken)
    return Project(root, settings, {n: s for n, s in tables.items() if n not in broken}, broken)


def load_alerts_only(folder: Path | str) -> Project:
    """As much as it takes to tell people that the rest cannot be read."""
    root, channels = Path(folder).resolve(), Settings().alerts
    for path in yaml_files(root / "resources"):
        with suppress(UsageError, LookupError, TypeError):
            section = {"alerts": YamlFile.read(path, path.name).document["alerts"]}
            channels |= YamlFile(path.name, section).validate(Settings).alerts
    return Project(root, Settings(alerts=channels), {})


def files_stamp(root: Path) -> list[tuple[Path, int]]:
    """Differs whenever a project's files have been edited, added or removed."""
    paths = yaml_files(root / "assets") + yaml_files(root / "resources")
    return [(path, path.lstat().st_mtime_ns) for path in paths]


def yaml_files(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.glob("*")
        if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith((".", "~", "#"))
    )


def _check_name(path: Path, taken: list[str]) -> None:
    place = f"assets/{path.name}"
    if not _TABLE_NAME.fullmatch(path.stem):
        raise UsageError(
            place,
            "A table is named by its file, in letters, digits and underscores.",
            f"Rename it to {safe_name(path.stem).lstrip('_')[:100]}.yaml.",
        )
    if path.stem.lower() in (name.lower() for name in taken):
        raise UsageError(place, "Another file has the same table name.", "Remove or rename one.")


def _read_table(path: Path, settings: Settings) -> TableSpec:
    file = YamlFile.read(path, f"assets/{path.name}")
    spec = TableSpec.model_construct(name=path.stem, **dict(file.validate(TableFile)))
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


def _read_settings(root: Path) -> Settings:
    sections: dict[str, Any] = {}
    sources: dict[str, Any] = {}
    first_seen: dict[tuple[str, ...], str] = {}
    for path in yaml_files(root / "resources"):
        file = YamlFile.read(path, f"resources/{path.name}")
        settings = file.validate(Settings)
        given = settings.model_fields_set - {"sources"}
        for location in [*((name,) for name in given), *(("sources", s) for s in settings.sources)]:
            if location in first_seen:
                cause = f"`{'.'.join(location)}` is also set at {first_seen[location]}."
                raise UsageError(file.place(location), cause, "Keep one of them.")
            first_seen[location] = file.place(location)
        sections |= {name: getattr(settings, name) for name in given}
        sources |= settings.sources
    return Settings(sources=sources, **sections)
