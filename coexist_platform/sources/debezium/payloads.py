"""Parses keys and values, in Avro or JSON and in any framing. Each schema is parsed once."""

import io
import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple

import fastavro
import numpy as np
import pyarrow as pa

from coexist_platform.core.errors import BadRecord
from coexist_platform.core.masks import Numbers, codes, grouped
from coexist_platform.core.schemas import SchemaId, SchemaStore
from coexist_platform.project.settings import SchemaIds
from coexist_platform.sources.debezium.avro_columns import decode_avro
from coexist_platform.sources.debezium.bulk import IMAGE_FIELDS, is_envelope_shape
from coexist_platform.sources.debezium.documents import Values, objects, subset
from coexist_platform.sources.debezium.json_columns import decode_json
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
_CLOSE = ord("}")
_PAYLOAD = re.compile(rb'"payload"\s*:')


@dataclass(frozen=True)
class Parsed:
    """Messages that have one schema, or one fault."""

    numbers: Numbers
    documents: Values
    shape: Shape | None = None
    is_json: bool = False
    content: pa.Array | None = None
    """For fingerprints: a key's bytes, or an envelope's two rows."""
    fault: str | None = None

    def subset(self, members: Numbers) -> "Parsed":
        content = None if self.content is None else subset(self.content, members)
        documents = subset(self.documents, members)
        return replace(self, numbers=self.numbers[members], documents=documents, content=content)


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

    def image_bytes(self, body: bytes) -> bytes:
        """The rest of an envelope has the time of sending, which differs in a redelivery."""
        fastavro.schemaless_reader(stream := io.BytesIO(body), self.images, None)
        return body[: stream.tell()]


class Payloads:
    def __init__(self, store: SchemaStore, ids: SchemaIds) -> None:
        self._store = store
        self._prefix_kind, self._prefix_width = _PREFIXES[ids]
        self._avro_schemas: dict[SchemaId, _AvroSchema] = {}
        self._json_schemas: list[tuple[bytes, Shape]] = []
        """Each with the bytes that its messages start with."""

    def read(self, data: bytes, part: Part, headers: Headers) -> tuple[Any, Shape | None]:
        """One message's payload, and its shape if it came with one."""
        framed = self._unframed(data, part, headers)
        return self._avro(*framed) if framed else self._json(data)

    def parse(
        self, messages: Sequence[bytes | None], part: Part, headers: Mapping[str, Sequence[Any]]
    ) -> Iterator[Parsed]:
        """`headers` has a column for each header that any of the messages has."""
        width = 1 + self._prefix_width
        framings: list[Any] = [m and (b"" if m[0] else m[:width]) for m in messages]
        if named := {name: headers[name] for name in _id_headers(part) if name in headers}:
            both = zip(framings, zip(*named.values(), strict=True), strict=True)
            framings = [ids if any(ids) and own is not None else own for own, ids in both]
        for numbers in grouped(codes(framings)):
            alike, first = _chosen(messages, numbers), messages[numbers[0]]
            its_headers = {name: column[numbers[0]] for name, column in named.items()}
            try:
                if first is None:
                    yield Parsed(numbers, pa.nulls(len(numbers)))
                elif framed := self._unframed(first, part, its_headers):
                    skip = len(first) - len(framed[0])
                    yield from self._parse_avro(numbers, alike, skip, framed[1], part)
                else:
                    yield from self._parse_json(numbers, alike, part)
            except BadRecord as error:
                yield Parsed(numbers, pa.nulls(len(numbers)), fault=str(error))

    def edited(self, data: bytes, headers: Headers, edit: Callable[[Any], None]) -> bytes:
        """A value in the same framing, after `edit` has changed its payload."""
        if not (framed := self._unframed(data, "value", headers)):
            edit(document["payload"] if is_wrapped(document := parse_json(data)) else document)
            try:
                return as_json(document).encode()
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

    def _parse_json(
        self, numbers: Numbers, messages: Sequence[bytes], part: Part
    ) -> Iterator[Parsed]:
        def parsed(
            its: Numbers, documents: Values, shape: Shape | None, rows: Any = None
        ) -> Parsed:
            content = pa.array(_chosen(messages, its), pa.binary()) if part == "key" else rows
            return Parsed(numbers[its], documents, shape, is_json=True, content=content)

        for number in {0, len(messages) - 1}:
            with suppress(BadRecord):  # This makes their schemas known.
                self._json(messages[number])
        is_left = np.ones(len(numbers), np.bool_)
        for start, shape in self._json_schemas:
            left = np.flatnonzero(is_left)
            its = left[[m.startswith(start) and m[-1] == _CLOSE for m in _chosen(messages, left)]]
            if decoded := decode_json(_chosen(messages, its), len(start), shape):
                is_left[its[decoded.numbers]] = False
                rows = decoded.content if is_envelope_shape(shape) else None
                yield parsed(its[decoded.numbers], decoded.records, shape, rows)
        left = np.flatnonzero(is_left)
        for one in _one_by_one(self._json, _chosen(messages, left)):
            yield replace(parsed(left[one.numbers], one.documents, one.shape), fault=one.fault)

    def _parse_avro(
        self,
        numbers: Numbers,
        messages: Sequence[bytes],
        skip: int,
        schema_id: SchemaId,
        part: Part,
    ) -> Iterator[Parsed]:
        schema, is_left = self._schema(schema_id), np.ones(len(numbers), np.bool_)
        has_content = part == "key" or schema.images is not None
        head = len(IMAGE_FIELDS) if part == "value" and has_content else -1
        if decoded := decode_avro(messages, skip, schema.bare, schema.shape, head):
            is_left[decoded.numbers], content = False, decoded.content if has_content else None
            yield Parsed(numbers[decoded.numbers], decoded.records, schema.shape, content=content)
        bodies = [message[skip:] for message in _chosen(messages, np.flatnonzero(is_left))]
        for one in _one_by_one(partial(self._avro, schema_id=schema_id), bodies):
            content = None
            if has_content and not one.fault:
                its = (bodies[number] for number in one.numbers)
                content = pa.array(its if part == "key" else map(schema.image_bytes, its), "binary")
            yield replace(one, numbers=numbers[is_left][one.numbers], content=content)

    def _unframed(self, data: bytes, part: Part, headers: Headers) -> tuple[bytes, SchemaId] | None:
        if schema_id := _id_in_headers(part, headers):
            return data, schema_id._replace(part=part)
        if data[:1] == b"\0" and len(data) > self._prefix_width:
            number = int.from_bytes(data[1 : 1 + self._prefix_width], "big")
            return data[1 + self._prefix_width :], SchemaId(self._prefix_kind, str(number), part)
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
        # Connect repeats the schema in every message, and it is most of their bytes.
        for start, shape in self._json_schemas:
            if data.startswith(start) and data.endswith(b"}"):
                try:
                    return parse_json(data[len(start) : -1]), shape
                except BadRecord:
                    break
        document = parse_json(data)
        if not is_wrapped(document):
            return document, None
        schema = document.get("schema")
        return document["payload"], None if schema is None else self._json_shape(schema, data)

    def _json_shape(self, schema: Any, data: bytes) -> Shape:
        try:
            shape = _connect_shape(as_json(schema))
        except _MALFORMED:
            raise BadRecord("its `schema` is not a Kafka Connect schema") from None
        start = data[: found.end()] if (found := _PAYLOAD.search(data)) else b""
        with suppress(BadRecord):
            if parse_json(start + b"null}") == {"schema": schema, "payload": None}:
                others = (known for known in self._json_schemas if known[0] != start)
                self._json_schemas = [(start, shape), *others][:_JSON_SCHEMAS_KEPT]
        return shape


@lru_cache(_JSON_SCHEMAS_KEPT)
def _connect_shape(schema: str) -> Shape:
    """Cached, since messages are grouped by the identity of their shape."""
    return from_json_schema(json.loads(schema, parse_float=Decimal))


def _chosen(messages: Sequence[Any], numbers: Numbers) -> Sequence[bytes]:
    return messages if len(numbers) == len(messages) else [messages[n] for n in numbers.tolist()]


def _one_by_one(
    read: Callable[[bytes], tuple[Any, Shape | None]], messages: Iterable[bytes]
) -> Iterator[Parsed]:
    documents, kinds = [], list[Shape | str | None]()
    for data in messages:
        try:
            document, shape = read(data)
            kinds.append(shape)
        except BadRecord as error:
            document = None
            kinds.append(str(error))
        documents.append(document)
    parsed = objects(documents)
    for numbers in grouped(codes(kinds)):
        if isinstance(kind := kinds[numbers[0]], str):
            yield Parsed(numbers, subset(parsed, numbers), fault=kind)
        else:
            yield Parsed(numbers, subset(parsed, numbers), kind)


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


def as_json(node: Any) -> str:
    """Python's own writer cannot give a decimal back as a number."""
    if isinstance(node, dict):
        return "{" + ",".join(f"{json.dumps(n)}:{as_json(v)}" for n, v in node.items()) + "}"
    if isinstance(node, list):
        return f"[{','.join(map(as_json, node))}]"
    return str(node) if isinstance(node, Decimal) else json.dumps(node)


def _id_headers(part: Part) -> tuple[str, str, str]:
    return f"__{part}_schema_id", f"apicurio.{part}.contentId", f"apicurio.{part}.globalId"


def _id_in_headers(part: Part, headers: Headers) -> SchemaId | None:
    confluent, content_id, global_id = map(headers.get, _id_headers(part))
    if confluent:
        if confluent[0] == 1 and len(confluent) == 17:
            return SchemaId("guid", str(uuid.UUID(bytes=confluent[1:])))
        if confluent[0] == 0 and len(confluent) == 5:
            return SchemaId("id", str(int.from_bytes(confluent[1:], "big")))
        raise BadRecord("its schema id header cannot be read")
    if content_id:
        return SchemaId("id", str(int.from_bytes(content_id[:8], "big")))
    if global_id:
        return SchemaId("global", str(int.from_bytes(global_id[:8], "big")))
    return None
