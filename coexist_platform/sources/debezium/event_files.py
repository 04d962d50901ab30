"""Event files: exported Kafka records, or Debezium's JSON however it was printed and saved."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from coexist_platform.core.errors import UsageError, unreadable
from coexist_platform.core.records import FILE_PARTITION, Record
from coexist_platform.core.text import open_text
from coexist_platform.core.units import format_size
from coexist_platform.sources.debezium.avro_json import unwrapped_fields
from coexist_platform.sources.debezium.decoder import is_envelope
from coexist_platform.sources.debezium.exports import exported_record, is_export, without_wrappers
from coexist_platform.sources.debezium.payloads import is_wrapped
from coexist_platform.sources.debezium.topics import topic_name

_CHATTER = (
    r"%[ \d][^\n]*",  # kcat's.
    r"Processed a total of \d+ messages",
    r"\[\d{4}-\d\d-\d\d [^\n]*",  # A Java client's log.
    r"SLF4J[^\n]*",
    # What the console consumer prints before a record, each followed by its `key.separator`.
    r"(?:CreateTime|LogAppendTime|Partition|Offset|Epoch):\d+[ \t|^:;-]*",
    r"NO_(?:TIMESTAMP|HEADERS)[ \t|^:;-]*",
    r"(?:__debezium|apicurio)\.[\w.]+:[^\t\n]*\t",
)
_BETWEEN_EVENTS = re.compile(
    rf"(?:{'|'.join(_CHATTER)}|[\s,\[\]\ufeff]|(?:#|//)[^\n]*|/\*.*?\*/)*+", re.DOTALL
)
_SCHEMA_ID = re.compile(r"\t\d+(?=\t|\n|$)")
_KEY_SEPARATOR = re.compile(r"[ ]*(?:\\t|[\t^|:;=~>-]+)[ ]*(?=\{|null|NULL|\n|$)")
_NO_VALUE = re.compile(r"NULL|(?=\n|$)")
_NEXT_EVENT = re.compile(r"\n(?=\{|null\b|NULL\b|CreateTime:|Partition:|Offset:)")
_WHAT_FOLLOWS = re.compile(r"[ \t^|:;=~>\d-]*+.{8}", re.DOTALL)
_UNREADABLE_KEY = re.compile(r"[^{\n^]+(?=\^\{)")
_SCANNER = json.JSONDecoder(parse_float=str, parse_int=str)
_UNREADABLE = object()

_WINDOW = 2**20
"""Characters read at once. A longer event makes the window grow."""
_LONGEST_EVENT = 2**28
_PIECES_TO_TELL_BY = 1000

FileRecord = tuple[str | None, Record]
"""With the topic that it belongs to, where that can be told."""


@dataclass(frozen=True)
class _Piece:
    line: int
    data: bytes
    document: Any
    is_key: bool


def read_event_file(path: Path) -> Iterator[FileRecord]:
    """In the file's order, without holding it in memory."""
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
            file.seek(0)
            # A byte that is not UTF-8 stays as it is, and costs only its own event.
            pieces = _pieces(path, open_text(file, "utf-8", "surrogateescape", newline=None))
            first = list(islice(pieces, _PIECES_TO_TELL_BY))
            objects = [piece.document for piece in first if isinstance(piece.document, dict)]
            if first and not objects:
                remedy = "Give a file of Debezium events, or of Kafka records, as JSON."
                raise UsageError(f"{path}:{first[0].line}", "It holds no JSON object.", remedy)
            if any(map(is_export, objects)):
                records = (_exported(path, piece) for piece in chain(first, pieces))
                yield from ((record.topic, record) for record in records)
            else:
                yield from _plain(path, chain(first, pieces), digest)
    except OSError as error:
        raise unreadable(path, error) from None
    except UnicodeDecodeError:
        raise UsageError(str(path), "Its UTF-16 is cut short.", "Save it again.") from None


def _pieces(path: Path, file: TextIO) -> Iterator[_Piece]:
    text, line = "", 1
    while True:
        text += (more := file.read(max(_WINDOW, len(text))))
        used = 0
        for start, end, after, document, is_key in _spans(text, is_whole=not more):
            line += text.count("\n", used, start)
            is_key |= _schema_name(document).endswith(".Key")
            yield _Piece(line, text[start:end].encode(errors="surrogateescape"), document, is_key)
            line, used = line + text.count("\n", start, after), after
        if not more:
            return
        if len(text := text[used:]) > _LONGEST_EVENT:
            cause = f"No event ends within {format_size(_LONGEST_EVENT)} from here."
            raise UsageError(f"{path}:{line}", cause, "Mend or remove what is damaged.")


def _spans(text: str, *, is_whole: bool) -> Iterator[tuple[int, int, int, Any, bool]]:
    """Each event's start and end, where the next may start, its document, and if it is a key.

    Unless the text is whole, it stops before whatever more text could make something else.
    """
    start = 0
    while (start := _end_of(_BETWEEN_EVENTS, text, start)) < len(text):
        document, end = _document_at(text, start)
        is_cut = text.startswith("/*", start) or not _WHAT_FOLLOWS.match(text, end)
        if is_cut and not is_whole:
            return
        named = _end_of(_SCHEMA_ID, text, end)
        # An editor may leave a tab at the end of an event's line, which makes no key of it.
        after = named if _is_event(document) else _end_of(_KEY_SEPARATOR, text, named)
        yield start, end, after, document, after > named
        if after > named and (empty := _NO_VALUE.match(text, after)):  # kcat's tombstones.
            yield after, after, (after := empty.end()), None, False
        start = after


def _is_event(document: Any) -> bool:
    payload = document["payload"] if is_wrapped(document) else document
    return isinstance(payload, dict) and (is_envelope(payload) or is_export(payload))


def _document_at(text: str, start: int) -> tuple[Any, int]:
    if text.startswith("NULL", start):
        return None, start + len("NULL")
    try:
        document, end = _SCANNER.raw_decode(text, start)
    except (ValueError, RecursionError):
        document, end = _UNREADABLE, _end_of(_UNREADABLE_KEY, text, start)
    if end == start or not (isinstance(document, dict) or document in (None, _UNREADABLE)):
        # An event starts in the first column; what is indented belongs to the damaged one.
        following = _NEXT_EVENT.search(text, start)
        return _UNREADABLE, following.start() if following else len(text)
    return document, end


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def _plain(path: Path, pieces: Iterable[_Piece], digest: str) -> Iterator[FileRecord]:
    key: _Piece | None = None
    line = 0
    for piece in pieces:
        if piece.is_key and key is None:
            key = piece
            continue
        # Lines serve as offsets, so events that share a line take the numbers after it.
        line = max(line + 1, piece.line)
        key_data = key.data if key and key.document is not None else None
        value = None if piece.document is None else piece.data
        topic = _topic(piece.document) or (_topic(key.document) if key else None)
        record = Record(path.name, FILE_PARTITION, line, key_data, value, topic_id=digest)
        yield topic, without_wrappers(record, key and key.document, piece.document)
        key = None
    if key:
        remedy = "Put its value on the next line, or `null` for a tombstone."
        raise UsageError(f"{path}:{key.line}", "This is a key with no event after it.", remedy)


def _schema_name(document: Any) -> str:
    schema = document.get("schema") if is_wrapped(document) else None
    return str(schema.get("name") or "") if isinstance(schema, dict) else ""


def _topic(document: Any) -> str | None:
    """The topic Debezium would have sent this to."""
    payload = document["payload"] if is_wrapped(document) else document
    source = payload.get("source") if isinstance(payload, dict) else None
    if (
        isinstance(source := unwrapped_fields(source), dict)
        and source.get("name")
        and source.get("table")
    ):
        database = source.get("db") if source.get("connector") == "sqlserver" else None
        parts = (
            source["name"],
            database,
            source.get("schema") or source.get("db"),
            source["table"],
        )
        return topic_name(*(str(part) for part in parts if part))
    topic, _, suffix = _schema_name(document).rpartition(".")
    return topic_name(topic) if suffix in ("Envelope", "Value", "Key") else None


def _exported(path: Path, piece: _Piece) -> Record:
    if record := exported_record(piece.data):
        return record
    raise UsageError(
        f"{path}:{piece.line}",
        "This is not a Kafka record like the file's others, so nothing was ingested.",
        "Give it `topic`, `partition`, `offset`, and a `key` and a `payload`, as `kcat -J` does.",
    )
