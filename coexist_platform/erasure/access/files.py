"""Keeps each export in the project's own folder, from where an erasure of its person removes it."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from coexist_platform.io.atomic import replacing
from coexist_platform.ledger.suppressions import MENTION, SuppressedKey, SuppressionList, digested
from coexist_platform.project.permissions import private_folder
from coexist_platform.project.project import Project

EXPORTS = f"{MENTION}export"
"""The scope that lists the exports which mention a person, by name."""
_WHOSE = ".whose.json"
"""Keyed hashes, as in the suppression list."""


def save_export(
    project: Project,
    name: str,
    texts: Mapping[str, str],
    listed: SuppressionList,
    ids: Iterable[SuppressedKey],
) -> list[Path]:
    """`texts` has the content for each suffix."""
    folder = private_folder(private_folder(_exports(project)) / name)
    ids = [*ids, SuppressedKey(EXPORTS, name, 0)]
    digests = sorted(digest.hex() for _, _, digest in digested(listed.key, ids))
    files = {_WHOSE: json.dumps({"format": 1, "digests": digests})}
    files |= {name + suffix: text for suffix, text in texts.items()}
    for file, text in files.items():
        with replacing(folder / file, folder / ".draft") as out:
            out.write(text.encode())
    return [folder / (name + suffix) for suffix in texts]


def saved_exports(project: Project) -> Iterator[tuple[str, str]]:
    """Each one's name and JSON."""
    for file in _exports(project).glob("*/export-*.json"):
        yield file.parent.name, file.read_text("utf-8", "replace")


def exports_of(project: Project, listed: SuppressionList) -> Iterator[tuple[int, Path]]:
    """Each erasure, with each folder that has an export for its person or of a mention."""
    files = list(_exports(project).glob(f"*/{_WHOSE}"))
    erasures = listed.erasures_by_digest() if files else {}
    for file in files:
        digests = map(bytes.fromhex, json.loads(file.read_bytes())["digests"])
        theirs = {erasure for digest in digests for erasure in erasures.get(digest, ())}
        yield from ((erasure, file.parent) for erasure in theirs)


def _exports(project: Project) -> Path:
    return project.state_folder / "exports"
