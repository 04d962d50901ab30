"""Inserts a source into a table file, and leaves the rest as a person wrote it."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from ruamel.yaml import YAML

from coexist_platform.project.yaml_file import YamlFile
from coexist_platform.proposals.drafts import comment, inline


def with_source(
    text: str, file: str, source: str, settings: Mapping[str, Any], notes: Sequence[str]
) -> str:
    document = YamlFile.of_text(text, file).document
    if document.fa.flow_style() or document["sources"].fa.flow_style():
        text = _in_block_style(text)
        document = YamlFile.of_text(text, file).document
    lines, sources = text.splitlines(keepends=True), document["sources"]
    lines[-1] = lines[-1].rstrip("\r\n") + (newline := "\r\n" if "\r\n" in text else "\n")
    later = (
        line
        for name in document
        if (line := document.lc.key(name)[0]) > document.lc.key("sources")[0]
    )
    end = min(later, default=len(lines))
    while lines[end - 1].strip()[:1] in ("", "#") or lines[end - 1].startswith(("...", "```")):
        end -= 1  # A comment belongs to the setting after it.
    indent = " " * sources.lc.key(next(iter(sources)))[1]
    added = [line for note in notes for line in comment(note, width=100 - len(indent))]
    added += [f"{inline(source)}:", *(f"  {key}: {inline(part)}" for key, part in settings.items())]
    return "".join([*lines[:end], *(indent + line + newline for line in added), *lines[end:]])


def _in_block_style(text: str) -> str:
    (yaml := YAML()).preserve_quotes, yaml.width = True, 10**6
    document = yaml.load(text)
    for mapping in (document, document["sources"]):
        mapping.fa.set_block_style()
    yaml.dump(document, out := io.StringIO())
    return out.getvalue()
