"""Writes drafts into a project, but never over what a person has written."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from coexist_platform.core.errors import UsageError
from coexist_platform.core.frozen import Frozen
from coexist_platform.core.text import decode_text
from coexist_platform.io.atomic import replacing
from coexist_platform.proposals.selection import Selection

_RECORD = "assets/proposed.json"


class _Record(Frozen):
    format: Literal[1, 2] = 2
    files: dict[str, str]
    """Each file's digest when it was drafted."""
    topics: dict[str, str]
    """The table name drafted for each topic."""
    sources: dict[str, Selection] = Field(default_factory=dict)


class DraftedFiles:
    def __init__(self, root: Path, *, dry_run: bool) -> None:
        self._root = root
        self._dry_run = dry_run
        try:
            record = _Record.model_validate_json(decode_text((root / _RECORD).read_bytes()))
        except FileNotFoundError:
            record = _Record(files={}, topics={})
        except ValidationError:
            remedy = "Restore it from git, or remove it: every file then counts as edited."
            raise UsageError(_RECORD, "It is damaged, or from a later release.", remedy) from None
        self._files, self.topics = dict(record.files), dict(record.topics)
        self.selections = dict(record.sources)

    def has_drafted(self, name: str) -> bool:
        return name in self._files and (self._root / name).exists()

    def is_untouched(self, name: str) -> bool:
        path = self._root / name
        return path.is_file() and self._files.get(name) == _digest(decode_text(path.read_bytes()))

    def write(self, name: str, text: str) -> bool:
        """Write a draft. Returns False instead if a person has created or edited the file."""
        path = self._root / name
        if (path.exists() or path.is_symlink()) and not self.is_untouched(name):
            return False
        self._save(name, text)
        self._files[name] = _digest(text)
        return True

    def amend(self, name: str, text: str) -> None:
        """For a text that has all that the person's file had. It still counts as theirs."""
        self._save(name, text)

    def withdraw(self, name: str) -> None:
        """Removes a draft that nobody has touched."""
        del self._files[name]
        if not self._dry_run:
            (self._root / name).unlink()

    def save_record(self) -> None:
        record = _Record(files=self._files, topics=self.topics, sources=self.selections)
        self._save(_RECORD, record.model_dump_json(indent=2) + "\n")

    def _save(self, name: str, text: str) -> None:
        path = self._root / name
        if not self._dry_run:
            path.parent.mkdir(exist_ok=True)
            with replacing(path, path.with_name(f".{path.name}.draft")) as out:
                out.write(text.encode())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
