"""What Connect's JSON converter sends for a message that its Avro converter would send."""

import base64
import json
import math

_TYPES = {"int": "int32", "long": "int64"}


def json_encoder(avro_schema):
    start = json.dumps({"schema": _schema(avro_schema, {}), "payload": None}, separators=",:")[:-5]
    return lambda document: f"{start}{json.dumps(_plain(document), separators=',:')}}}".encode()


def _schema(type_, named):
    if isinstance(type_, list):
        [typed] = (branch for branch in type_ if branch != "null")
        return _schema(typed, named) | {"optional": True}
    if isinstance(type_, str):
        return named.get(type_) or {"type": _TYPES.get(type_, type_), "optional": False}
    about = {
        name: type_[f"connect.{name}"]
        for name in ("name", "parameters")
        if f"connect.{name}" in type_
    }
    if type_["type"] != "record":
        return _schema(type_["type"], named) | about
    fields = [_schema(field["type"], named) | {"field": field["name"]} for field in type_["fields"]]
    named[type_["name"]] = {
        "type": "struct",
        "fields": fields,
        "optional": False,
        "name": type_["name"],
        **about,
    }
    return named[type_["name"]]


def _plain(value):
    if isinstance(value, dict):
        return {name: _plain(part) for name, part in value.items()}
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
