"""A key's or a value's bytes, whatever their framing, as a payload and its shape."""

import io
import json
import re
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import fastavro

from coexist_platform.core.errors import BadRecord, Irregular
from coexist_platform.core.schemas import SchemaId, SchemaStore
from coexist_platform.project.settings import SchemaIds
from coexist_platform.sources.debezium.shapes import Shape, from_avro_schema, from_json_schema

Part = Literal["key", "value"]
Headers = Mapping[str, bytes | None]

_PREFIXES: dict[SchemaIds, tuple[Literal["id", "global"], int]] = {
    "confluent": ("id", 4),
    "apicurio_global_4": ("global", 4),
    "apicurio_global_8": ("global", 8),
}
_MALFORMED = (AttributeError, LookupError, RecursionError, TypeError, ValueError, ArithmeticError)
_JSON_SCHEMAS_KEPT = 16
_ID_HEADER = re.compile(r"__(key|value)_schema_id|apicurio\.(key|value)\.(content|global)Id")
IMAGE_FIELDS = ("before", "after")


class _AvroSchema(NamedTuple):
    shape: Shape
    bare: Any
    parsed: Any
    images: Any
    """Of an envelope's first two fields alone."""

    @classmethod
    def of(cls, texts: Sequence[str]) -> "_AvroSchema":
        shape, bare = from_avro_schema(texts)
        images = None
        if tuple(shape.fields)[:2] == IMAGE_FIELDS and isinstance(bare, dict):
            images = fastavro.parse_schema(bare | {"fields": bare["fields"][:2]})
        return cls(shape, bare, fastavro.parse_schema(bare), images)


class Payloads:
    def __init__(self, store: SchemaStore, ids: SchemaIds) -> None:
        self._store = store
        self._prefix_kind, self._prefix_width = _PREFIXES[ids]
        self._avro_schemas: dict[SchemaId, _AvroSchema] = {}
        self._json_schemas: list[tuple[Any, Shape]] = []

    def read(self, data: bytes, part: Part, headers: Headers) -> tuple[Any, Shape | None, bool]:
        """The payload, its shape if it came with one, and whether it was JSON."""
        if framed := self._unframed(data, part, headers):
            return *self._avro(*framed), False
        return *self._json(data), True

    def edited(self, data: bytes, headers: Headers, edit: Callable[[Any], None]) -> bytes:
        """A value in the same framing, after `edit` has changed its payload."""
        if not (framed := self._unframed(data, "value", headers)):
            edit(document["payload"] if is_wrapped(document := parse_json(data)) else document)
            try:
                return _as_json(document).encode()
            except RecursionError:
                raise BadRecord("its JSON nests too deeply") from None
        edit(payload := self._avro(*framed)[0])
        try:
            fastavro.schemaless_writer(
                body := io.BytesIO(), self._schema(framed[1]).parsed, payload
            )
        except _MALFORMED:
            raise BadRecord("its schema does not allow the edit") from None
        return data.removesuffix(framed[0]) + body.getvalue()

    def key_bytes(self, data: bytes, headers: Headers) -> bytes:
        """Without the schema's id, which can differ when it is sent again."""
        framed = self._unframed(data, "key", headers)
        return framed[0] if framed else data

    def image_bytes(self, data: bytes, headers: Headers) -> bytes | None:
        """The rows in an Avro envelope that has been read. The rest has the time of sending."""
        if not (framed := self._unframed(data, "value", headers)):
            return None
        if (images := self._schema(framed[1]).images) is None:
            return None
        fastavro.schemaless_reader(stream := io.BytesIO(framed[0]), images, None)
        return framed[0][: stream.tell()]

    def framing(self, data: bytes, header_names: Iterable[str]) -> tuple[bytes, Any]:
        """The prefix that names an Avro message's schema, and that schema, bare."""
        Irregular.unless(not any(_ID_HEADER.fullmatch(name) for name in header_names))
        if not (framed := self._unframed(data, "value", {})):
            raise Irregular
        try:
            return data[: 1 + self._prefix_width], self._schema(framed[1]).bare
        except BadRecord:
            raise Irregular from None

    def _unframed(self, data: bytes, part: Part, headers: Headers) -> tuple[bytes, SchemaId] | None:
        if schema_id := _id_in_headers(part, headers):
            return data, schema_id
        if data[:1] == b"\0" and len(data) > self._prefix_width:
            number = int.from_bytes(data[1 : 1 + self._prefix_width], "big")
            return data[1 + self._prefix_width :], SchemaId(self._prefix_kind, str(number))
        return None

    def _avro(self, body: bytes, schema_id: SchemaId) -> tuple[Any, Shape]:
        schema, stream = self._schema(schema_id), io.BytesIO(body)
        try:
            payload = fastavro.schemaless_reader(stream, schema.parsed, None)
        except Exception:  # Damaged bytes surface as nearly any type, and the text may quote them.
            raise BadRecord(f"its bytes do not follow Avro schema {schema_id.value}") from None
        if stream.tell() != len(body):
            raise BadRecord(f"it has bytes left over after Avro schema {schema_id.value}")
        return payload, schema.shape

    def _schema(self, schema_id: SchemaId) -> _AvroSchema:
        if schema_id not in self._avro_schemas:
            texts = self._store.fetch(schema_id)
            try:
                self._avro_schemas[schema_id] = _AvroSchema.of(texts)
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


def _as_json(node: Any) -> str:
    """Python's own writer cannot give a decimal back as a number."""
    if isinstance(node, dict):
        return "{" + ",".join(f"{json.dumps(n)}:{_as_json(v)}" for n, v in node.items()) + "}"
    if isinstance(node, list):
        return f"[{','.join(map(_as_json, node))}]"
    return str(node) if isinstance(node, Decimal) else json.dumps(node)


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
