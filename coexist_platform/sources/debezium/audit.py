"""Finds the connector settings that lose data before it reaches Kafka."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Risk:
    setting: str
    cause: str
    remedy: str
    is_certain: bool = True
    """False where it takes a kind of column that the database may not have."""


@dataclass(frozen=True)
class _Rule:
    setting: str
    default: str
    unsafe: tuple[str, ...]
    safe: str
    cause: str
    connectors: tuple[str, ...] = ("",)
    is_certain: bool = True


_BINLOG = ("mysql", "mariadb")
_NO_SNAPSHOT = ("never", "no_data", "schema_only")
_RULES = (
    _Rule("decimal.handling.mode", "precise", ("double",), "precise", "rounds decimals"),
    _Rule("time.precision.mode", "", ("connect",), "adaptive", "cuts times to milliseconds"),
    _Rule("snapshot.mode", "initial", _NO_SNAPSHOT, "initial", "leaves out the existing rows"),
    _Rule("errors.tolerance", "none", ("all",), "none", "drops records that fail to convert"),
    _Rule(
        "event.converting.failure.handling.mode",
        *("warn", ("warn", "skip"), "fail", "sends null for a value it cannot convert"),
    ),
    _Rule(
        "event.processing.failure.handling.mode",
        *("fail", ("warn", "skip", "ignore"), "fail", "skips events it cannot process"),
    ),
    _Rule(
        "inconsistent.schema.handling.mode",
        *("fail", ("warn", "skip"), "fail", "skips rows of tables it has lost track of", _BINLOG),
    ),
    _Rule(
        "bigint.unsigned.handling.mode",
        *("long", ("long",), "precise", "makes large unsigned numbers negative", _BINLOG, False),
    ),
    _Rule(
        "enable.time.adjuster",
        *("true", ("true",), "false", "moves years below 100 to 1970-2069", _BINLOG, False),
    ),
    _Rule(
        "interval.handling.mode",
        *("numeric", ("numeric",), "string", "approximates months", ("postgres", "oracle"), False),
    ),
    _Rule(
        "time.precision.mode",
        *("adaptive", ("adaptive",), "isostring", "corrupts datetime2 outside 1677-2262"),
        *(("sqlserver",), False),
    ),
    _Rule(
        "field.name.adjustment.mode",
        *("none", ("avro",), "avro_unicode", "can give two columns one name", ("",), False),
    ),
    _Rule("lob.enabled", "false", ("false",), "true", "leaves out LOBs", ("oracle",), False),
    _Rule("slot.drop.on.stop", "false", ("true",), "false", "loses changes made while stopped"),
)


def audit(settings: Mapping[str, str]) -> list[Risk]:
    connector = settings.get("connector.class", "").lower()
    risks = []
    for rule in _RULES:
        value = settings.get(rule.setting, rule.default).lower()
        if value in rule.unsafe and any(name in connector for name in rule.connectors):
            remedy = f"Set it to `{rule.safe}`."
            risks.append(Risk(rule.setting, f"`{value}` {rule.cause}.", remedy, rule.is_certain))
    return [*risks, *_skips(settings, connector), *_nulls(settings), *_transforms(settings)]


def _skips(settings: Mapping[str, str], connector: str) -> Iterator[Risk]:
    skipped = {op.strip() for op in settings.get("skipped.operations", "t").split(",")} - {"none"}
    if "sqlserver" in connector or "db2" in connector:
        skipped.discard("t")
    names = {"c": "inserts", "u": "updates", "d": "deletes", "t": "truncates"}
    if lost := [name for op, name in names.items() if op in skipped]:
        yield Risk("skipped.operations", f"It hides {' and '.join(lost)}.", "Set it to `none`.")
    for name in settings:
        if name.startswith(("column.truncate.", "column.mask.")):
            yield Risk(name, "It alters values.", "Remove it, unless that is meant.", False)


def _nulls(settings: Mapping[str, str]) -> Iterator[Risk]:
    converter = settings.get("value.converter", "")
    cause = "A NULL in a column with a default is sent as that default."
    if "apicurio" in converter:
        remedy = "Apicurio has no setting for it. For such columns, use JsonConverter."
        yield Risk("value.converter", cause, remedy, is_certain=False)
        return
    is_confluent = "confluent" in converter
    name = "ignore.default.for.nullables" if is_confluent else "replace.null.with.default"
    safe = "true" if is_confluent else "false"
    if settings.get(f"value.converter.{name}", "").lower() != safe:
        # Where the connector names no converter, the worker's own may have the setting.
        yield Risk(f"value.converter.{name}", cause, f"Set it to `{safe}`.", bool(converter))


def _transforms(settings: Mapping[str, str]) -> Iterator[Risk]:
    for name, value in settings.items():
        if name.startswith("transforms.") and value.endswith("ExtractNewRecordState"):
            prefix = name.removesuffix("type")
            deletes, nulls = (
                prefix + "delete.tombstone.handling.mode",
                prefix + "replace.null.with.default",
            )
            if settings.get(deletes) == "drop":
                yield Risk(deletes, "`drop` hides deletes.", "Set it to `rewrite`.")
            if settings.get(nulls) != "false":
                cause = "A NULL in a column with a default is sent as that default."
                yield Risk(nulls, cause, "Set it to `false`.")
