"""The settings that tables share. Each table is read, and signed, as if its own file had them."""

from dataclasses import replace
from pathlib import Path

from coexist_platform.core.errors import UsageError
from coexist_platform.project.yaml_file import YamlFile

DEFAULTS_FILE = "assets/_defaults.yaml"

_OWN = ("key", "append_only", "sources")


def read_defaults(root: Path) -> YamlFile:
    if not (root / DEFAULTS_FILE).exists():
        return YamlFile(DEFAULTS_FILE, {})
    file = YamlFile.read(root / DEFAULTS_FILE, DEFAULTS_FILE)
    if not isinstance(file.document, dict):
        raise UsageError(file.place([]), "The file is not valid.", "Write `name: value` pairs.")
    for name in (name for name in _OWN if name in file.document):
        cause = f"`{name}` cannot be shared between tables."
        raise UsageError(file.place([name]), cause, "Move it to each table's file.")
    return file


def with_defaults(file: YamlFile, defaults: YamlFile) -> YamlFile:
    if not (defaults.document and isinstance(file.document, dict)):
        return file
    document = {**defaults.document, **file.document}
    if document.get("type") == "copy_on_write" and "compaction" not in file.document:
        document.pop("compaction", None)
    return replace(file, document=document, layers=(file, defaults))
