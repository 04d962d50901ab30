"""Schemas from a Confluent-compatible registry, or from Apicurio's own API."""

from typing import Any
from urllib.parse import quote

import httpx

from coexist_platform.core.errors import BadRecord, Outage
from coexist_platform.core.schemas import SchemaId
from coexist_platform.io.http import request
from coexist_platform.project.settings import RegistrySettings

_WHAT = "The schema registry"
_NOT_FOUND_CODES = (40401, 40402, 40403)


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings

    def probe(self) -> str:
        if not isinstance(self._json(request(self._settings, _WHAT, "/schemas/types")), list):
            raise self._not_a_registry()
        return f"{self._settings.url} answers."

    def fetch(self, schema_id: SchemaId) -> list[str]:
        if schema_id.kind == "global":
            return [self._by_global_id(schema_id.value)]
        return self._with_references(f"/schemas/{schema_id.kind}s/{schema_id.value}", set())

    def _with_references(self, path: str, seen: set[str]) -> list[str]:
        if path in seen:
            return []
        seen.add(path)
        answer = self._json(request(self._settings, _WHAT, path))
        if not isinstance(answer, dict):
            raise self._not_a_registry()
        if answer.get("error_code") in _NOT_FOUND_CODES:
            raise BadRecord(f"the registry has nothing at {path}")
        if "schema" not in answer:
            raise self._not_a_registry()
        if answer.get("schemaType") not in (None, "AVRO"):
            raise BadRecord(f"its schema is {answer['schemaType']}, and only Avro is read")
        texts = []
        for reference in answer.get("references") or []:
            subject, version = quote(reference["subject"], safe=""), int(reference["version"])
            path = f"/subjects/{subject}/versions/{version}?deleted=true"
            texts += self._with_references(path, seen)
        return [*texts, answer["schema"]]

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
