"""A key's or a value's bytes, whatever their framing, as a payload and its shape."""

import io
import json
import uuid
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Literal

import fastavro

from coexist_platform.debezium.shapes import Shape, from_avro_schema, from_json_schema
from coexist_platform.model.errors import BadRecord
from coexist_platform.model.schemas import SchemaId, SchemaStore
from coexist_platform.model.settings import SchemaIds

Part = Literal["key", "value"]
Headers = Mapping[str, bytes | None]

_PREFIXES: dict[SchemaIds, tuple[Literal["id", "global"], int]] = {
    "confluent": ("id", 4),
    "apicurio_global_4": ("global", 4),
    "apicurio_global_8": ("global", 8),
}
_MALFORMED = (AttributeError, LookupError, RecursionError, TypeError, ValueError, ArithmeticError)
_JSON_SCHEMAS_KEPT = 16


class Payloads:
    def __init__(self, store: SchemaStore, ids: SchemaIds) -> None:
        self._store = store
        self._prefix_kind, self._prefix_width = _PREFIXES[ids]
        self._avro_schemas: dict[SchemaId, tuple[Shape, Any]] = {}
        self._json_schemas: list[tuple[Any, Shape]] = []

    def read(self, data: bytes, part: Part, headers: Headers) -> tuple[Any, Shape | None, bool]:
        """The payload, its shape if it came with one, and whether it was JSON."""
        if schema_id := _id_in_headers(part, headers):
            return *self._avro(data, schema_id), False
        if data[:1] == b"\0" and len(data) > self._prefix_width:
            number = int.from_bytes(data[1 : 1 + self._prefix_width], "big")
            schema_id = SchemaId(self._prefix_kind, str(number))
            return *self._avro(data[1 + self._prefix_width :], schema_id), False
        return *self._json(data), True

    def _avro(self, body: bytes, schema_id: SchemaId) -> tuple[Any, Shape]:
        shape, schema = self._avro_schemas.get(schema_id) or self._load(schema_id)
        stream = io.BytesIO(body)
        try:
            payload = fastavro.schemaless_reader(stream, schema, None)
        except Exception:  # Damaged bytes surface as nearly any type, and the text may quote them.
            raise BadRecord(f"its bytes do not follow Avro schema {schema_id.value}") from None
        if stream.tell() != len(body):
            raise BadRecord(f"it has bytes left over after Avro schema {schema_id.value}")
        return payload, shape

    def _load(self, schema_id: SchemaId) -> tuple[Shape, Any]:
        texts = self._store.fetch(schema_id)
        try:
            shape, bare = from_avro_schema(texts)
            self._avro_schemas[schema_id] = shape, fastavro.parse_schema(bare)
        except (*_MALFORMED, fastavro.schema.SchemaParseException):
            raise BadRecord(f"its schema {schema_id.value} is not valid Avro") from None
        return self._avro_schemas[schema_id]

    def _json(self, data: bytes) -> tuple[Any, Shape | None]:
        document = parse_json(data)
        if not is_wrapped(document):
            return document, None
        schema = document.get("schema")
        return document["payload"], None if schema is None else self._json_shape(schema)

    def _json_shape(self, schema: Any) -> Shape:
        # Each message repeats its schema. Reusing the shape lets what is built on it be reused.
        try:
            for known, shape in self._json_schemas:
                if known == schema:
                    return shape
            shape = from_json_schema(schema)
        except _MALFORMED:
            raise BadRecord("its `schema` is not a Kafka Connect schema") from None
        self._json_schemas = [(schema, shape), *self._json_schemas[:_JSON_SCHEMAS_KEPT]]
        return shape


def is_wrapped(document: Any) -> bool:
    keys = document.keys() if isinstance(document, dict) else None
    return keys == {"payload"} or keys == {"schema", "payload"}


def parse_json(data: bytes) -> Any:
    try:
        return json.loads(data, parse_float=Decimal)
    except RecursionError:
        raise BadRecord("its JSON nests too deeply") from None
    except (ValueError, ArithmeticError):
        glue = " (AWS Glue's framing is not read)" if data[:1] == b"\3" else ""
        raise BadRecord(f"it is neither JSON nor framed Avro{glue}") from None


def _id_in_headers(part: Part, headers: Headers) -> SchemaId | None:
    if confluent := headers.get(f"__{part}_schema_id"):
        if confluent[0] == 1 and len(confluent) == 17:
            return SchemaId("guid", str(uuid.UUID(bytes=confluent[1:])))
        if confluent[0] == 0 and len(confluent) == 5:
            return SchemaId("id", str(int.from_bytes(confluent[1:], "big")))
        raise BadRecord("its schema id header cannot be read")
    if content_id := headers.get(f"apicurio.{part}.contentId"):
        return SchemaId("id", str(int.from_bytes(content_id[:8], "big")))
    if global_id := headers.get(f"apicurio.{part}.globalId"):
        return SchemaId("global", str(int.from_bytes(global_id[:8], "big")))
    return None
