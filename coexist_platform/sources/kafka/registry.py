"""Schemas from a Confluent-compatible registry, or from Apicurio's own API."""

import re
from typing import Any
from urllib.parse import quote

import httpx

from coexist_platform.core.errors import BadRecord, Outage
from coexist_platform.core.schemas import SchemaId
from coexist_platform.io.http import request
from coexist_platform.project.settings import RegistrySettings

_WHAT = "The schema registry"
_NOT_FOUND_CODES = (40401, 40402, 40403)
_CONTEXT = re.compile(r":\.[^:]*:")


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._context = f":.{settings.context.lstrip('.')}:" if settings.context else ""

    def probe(self) -> str:
        if not isinstance(self._json(request(self._settings, _WHAT, "/schemas/types")), list):
            raise self._not_a_registry()
        return f"{self._settings.url} answers."

    def fetch(self, schema_id: SchemaId, topic: str = "") -> list[str]:
        if schema_id.kind == "global":
            return [self._by_global_id(schema_id.value)]
        path = f"/schemas/{schema_id.kind}s/{schema_id.value}"
        context = self._context
        # Each context numbers its schemas by itself. The subject tells the registry which is meant.
        subject = context + (f"{topic}-{schema_id.part}" if topic else "")
        query = f"?subject={quote(subject, safe='')}" if subject and schema_id.kind == "id" else ""
        return self._with_references(path, query, context, set())

    def register(self, subject: str, schema: str) -> int:
        """Returns its id. Registering it again changes nothing."""
        path = f"/subjects/{quote(self._context + subject, safe='')}/versions"
        response = request(self._settings, _WHAT, path, "POST", {"schema": schema})
        if not response.is_success:
            cause = f"It refuses the schema for {subject} (HTTP {response.status_code})."
            remedy = "If a column has a new type, set that subject's compatibility to NONE."
            raise Outage(f"{_WHAT} at {self._settings.url}", cause, remedy)
        return int(self._json(response)["id"])

    def _with_references(self, path: str, query: str, context: str, seen: set[str]) -> list[str]:
        if path in seen:
            return []
        seen.add(path)
        answer = self._json(request(self._settings, _WHAT, path + query))
        if not isinstance(answer, dict):
            raise self._not_a_registry()
        if answer.get("error_code") in _NOT_FOUND_CODES:
            raise BadRecord(f"the registry has nothing at {path}")
        if "schema" not in answer:
            raise self._not_a_registry()
        if answer.get("schemaType") not in (None, "AVRO"):
            raise BadRecord(f"its schema is {answer['schemaType']}, and only Avro is read")
        texts, references = [], answer.get("references") or []
        if references and not context:
            context = self._context_of(answer, path, query)
        for reference in references:
            subject = reference["subject"]
            subject = subject if _CONTEXT.match(subject) else context + subject
            path = f"/subjects/{quote(subject, safe='')}/versions/{int(reference['version'])}"
            texts += self._with_references(path, "?deleted=true", _context_in(subject), seen)
        return [*texts, answer["schema"]]

    def _context_of(self, answer: dict[str, Any], path: str, query: str) -> str:
        """A reference is to its schema's own context. Older registries name that only if asked."""
        if "subject" not in answer and query.startswith("?subject"):
            uses = self._json(request(self._settings, _WHAT, f"{path}/versions{query}"))
            answer = uses[0] if isinstance(uses, list) and uses else {}
        return _context_in(str(answer.get("subject") or ""))

    def _by_global_id(self, global_id: str) -> str:
        server = self._settings.but(url=self._settings.url.partition("/apis/")[0])
        path = f"/apis/registry/v2/ids/globalIds/{global_id}?dereference=true"
        response = request(server, _WHAT, path)
        if response.is_success:
            return response.text
        if "NotFoundException" in response.text:
            self.probe()
            raise BadRecord(f"the registry has no schema with the global id {global_id}")
        raise self._not_a_registry()

    def _json(self, response: httpx.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise self._not_a_registry() from None

    def _not_a_registry(self) -> Outage:
        return Outage(
            f"{_WHAT} at {self._settings.url}",
            "It does not answer as a schema registry.",
            "Check its `url` in resources/. Apicurio's ends in /apis/ccompat/v7.",
        )


def _context_in(subject: str) -> str:
    return match[0] if (match := _CONTEXT.match(subject)) else ""
