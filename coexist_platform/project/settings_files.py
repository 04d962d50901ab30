"""Merges the files in resources/ into one `Settings`."""

from collections.abc import Iterable
from typing import Any

from coexist_platform.core.errors import UsageError
from coexist_platform.project.settings import Settings, SourceSettings
from coexist_platform.project.yaml_file import YamlFile


def merged_settings(files: Iterable[YamlFile]) -> Settings:
    """A source may span files, such as one for its connector."""
    sections: dict[str, Any] = {}
    sources: dict[str, SourceSettings] = {}
    first_seen: dict[tuple[str, ...], str] = {}
    for file in files:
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
