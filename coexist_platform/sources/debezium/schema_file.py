"""Stands in for the registry when Avro events come from a file."""

import json
from pathlib import Path
from typing import Any, Self

from coexist_platform.core.errors import BadRecord, UsageError
from coexist_platform.core.schemas import SchemaId
from coexist_platform.core.text import decode_text


class SchemaFile:
    """A registry's answers by id, saved as schemas.json beside a capture."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._answers: Any = None

    @classmethod
    def beside(cls, events: Path) -> Self:
        return cls(events.resolve().with_name("schemas.json"))

    def fetch(self, schema_id: SchemaId) -> list[str]:
        try:
            if self._answers is None:
                self._answers = json.loads(decode_text(self.path.read_bytes()))
            if schema_id.value not in self._answers.keys():  # noqa: SIM118 - a list must fail
                raise BadRecord(f"{self.path.name} has no schema {schema_id.value}")
            return self._with_references(schema_id.value, set())
        except (AttributeError, KeyError, OSError, StopIteration, TypeError, ValueError):
            raise UsageError(
                str(self.path),
                "The Avro events beside it need their schemas, and it does not give them.",
                'Save the registry\'s answers there, as {"ID": {"schema": "..."}}.',
            ) from None

    def _with_references(self, schema_id: str, seen: set[str]) -> list[str]:
        if schema_id in seen:
            return []
        seen.add(schema_id)
        texts = []
        for reference in self._answers[schema_id].get("references") or []:
            name = {"subject": reference["subject"], "version": reference["version"]}
            ids = (
                i for i, known in self._answers.items() if name in known.get("referenced_as", [])
            )
            texts += self._with_references(next(ids), seen)
        return [*texts, self._answers[schema_id]["schema"]]
