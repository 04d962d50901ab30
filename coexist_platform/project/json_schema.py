"""The JSON Schemas of a project's files, for editors and for programs that draft them."""

import json
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from coexist_platform.project.settings import Settings
from coexist_platform.project.table_spec import TableFile

_FILE = "table.schema.json"
SCHEMA_LINE = f"# yaml-language-server: $schema={_FILE}"

_MEANINGS = {
    "key": "The columns that tell rows apart.",
    "append_only": "In place of `key`, for a table whose rows are only inserted.",
    "sources": "Each source's name in resources/, with its topic. The first owns all at first.",
    "description": "Shown in Dagster.",
    "type": "`copy_on_write` is cheaper to read, and far dearer to change.",
    "index": "How a key is found. Changing it takes a rebuild.",
    "partition_by": "A column that is not personal, or `{column: ordered_at, by: month}`.",
    "concurrency": "`non_blocking` lets a Spark job of yours write beside ingest.",
    "hudi_cdc": "Keep Hudi's own change log too.",
    "retention": "How far back the table can be read.",
    "compaction": "When logs are merged into base files, and the most that may be written a day.",
    "cleaning": "When expired files and history are removed.",
    "commit_interval": "How long changes gather before a commit. By default, as the budget allows.",
    "erasure_deadline": "From an erasure until no file may hold the person.",
    "types": "For each column, the type to store it as.",
    "on_truncate": "What a truncate in the source does.",
    "on_infinity": "What becomes of an infinite date or timestamp.",
    "max_deletes_per_hour": "The table stops at more deletes than this.",
    "max_bad_records": "The table stops when more than this share of records is dead-lettered.",
    "freshness": "Dagster's freshness policy fails when the table has had no change for longer.",
    "max_lag": "The `lag` check fails when a record has waited longer.",
    "check_schedule": "When the checks that read the whole table run, as cron in UTC.",
    "secondary_indexes": "Columns that let Spark skip files. They need the global record index.",
    "expression_indexes": "Functions of columns that let Spark skip files.",
    "hudi_options": "Raw options, whose names start with `hoodie.`.",
    "engines": "The views to publish for engines that do not read Hudi.",
    "personal_data": "Whose rows these are, and what erasure does to them.",
    "personal_key": "Whether the key says something of a person. By default numbers do not.",
    "legal_hold": "How long the law keeps rows from erasure.",
    "redact_mentions": "Whether, or in which columns, mentions of an erased person are redacted.",
    "history": "How long every version of a row is kept, such as `10y`.",
    "process": "What a handover moves. By default the table's name.",
    "parts": "Columns or rows that belong to another process.",
    "reconcile": "When the table is compared with its source's database, and by which totals.",
    "echo_wait": "How long a write by another than the owner may wait to be matched.",
}


class _Generator(GenerateJsonSchema):
    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Omit defaults, which Pydantic would give in parsed form rather than as written."""
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def table_schema() -> dict[str, Any]:
    schema = TableFile.model_json_schema(schema_generator=_Generator)
    defaults = TableFile.model_construct(sources={}).model_dump(mode="json", by_alias=True)
    for name, setting in schema["properties"].items():
        setting["description"] = _MEANINGS[name]
        setting |= {} if defaults[name] in (None, "", [], {}) else {"default": defaults[name]}
    parts = schema["$defs"]
    parts["Index"] = {"anyOf": [parts["Index"]["properties"]["type"], parts["Index"]]}
    parts["Partitioning"] = {"anyOf": [{"type": "string"}, parts["Partitioning"]]}
    keyed = {"required": ["key"]}
    keyless = {"required": ["append_only"], "properties": {"append_only": {"const": True}}}
    about = {"title": "A table file", "anyOf": [keyed, keyless]}
    return {"$schema": _Generator.schema_dialect, **schema, **about}


def resources_schema() -> dict[str, Any]:
    schema = Settings.model_json_schema(schema_generator=_Generator)
    return {"$schema": _Generator.schema_dialect, **schema, "title": "A file in resources/"}


def write_table_schema(root: Path) -> None:
    text = json.dumps(table_schema(), indent=2) + "\n"
    (root / "assets" / _FILE).write_text(text, encoding="utf-8")
