"""Finds the connector settings that lose data before it reaches Kafka."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from coexist_platform.project.settings import USUAL_PLACEHOLDER
from coexist_platform.sources.debezium.origin import BINLOG


@dataclass(frozen=True)
class Risk:
    setting: str
    cause: str
    remedy: str
    is_certain: bool = True
    """False where it takes a kind of column that the database may not have."""
    kinds: tuple[str, ...] = ()
    """The kinds of register column that it then harms, where those tell."""


@dataclass(frozen=True)
class _Rule:
    setting: str
    default: str
    unsafe: tuple[str, ...]
    safe: str
    cause: str
    connectors: tuple[str, ...] = ("",)
    kinds: tuple[str, ...] | None = None
    """As in `Risk`. None if it loses data whatever the columns."""


NULLS_AS_DEFAULTS = "A NULL in a column with a default is sent as that default."
COLUMN_LISTS = ("column.include.list", "column.exclude.list")
UNKNOWN_TYPES = "include.unknown.datatypes"

_NO_SNAPSHOT = ("never", "no_data", "schema_only")
_DATES = ("date", "timestamp", "timestamp_ntz")
_BASE64 = ("base64", "base64-url-safe")
_RULES = (
    _Rule("decimal.handling.mode", "precise", ("double",), "precise", "rounds decimals"),
    _Rule(
        "time.precision.mode",
        *("", ("connect",), "adaptive_time_microseconds", "cuts times to milliseconds", BINLOG),
    ),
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
        *("fail", ("warn", "skip"), "fail", "skips rows of tables it has lost track of", BINLOG),
    ),
    _Rule(
        "bigint.unsigned.handling.mode",
        *("long", ("long",), "precise", "makes large unsigned numbers negative", BINLOG, ("long",)),
    ),
    _Rule(
        "enable.time.adjuster",
        *("true", ("true",), "false", "moves years below 100 to 1970-2069", BINLOG, _DATES),
    ),
    _Rule(
        "interval.handling.mode",
        *("numeric", ("numeric",), "string", "approximates months"),
        *(("postgres", "oracle"), ("duration",)),
    ),
    _Rule(
        "time.precision.mode",
        *("adaptive", ("adaptive",), "isostring", "corrupts datetime2 outside 1677-2262"),
        *(("sqlserver",), ("timestamp_ns",)),
    ),
    _Rule(
        "field.name.adjustment.mode",
        *("none", ("avro",), "avro_unicode", "can give two columns one name", ("",), ()),
    ),
    _Rule(
        "binary.handling.mode",
        *("bytes", _BASE64, "bytes", "sends null for a large value that has not changed"),
        ("postgres",),
    ),
    _Rule(
        UNKNOWN_TYPES,
        *("false", ("false",), "true", "leaves out columns of unknown types", ("postgres",), ()),
    ),
    _Rule(
        "lob.enabled",
        *("false", ("false",), "true", "leaves out LOBs", ("oracle",), ("string", "binary")),
    ),
    _Rule("slot.drop.on.stop", "false", ("true",), "false", "loses changes made while stopped"),
)
_DISCARDING = {
    "log.mining.transaction.retention.ms": "transactions that last longer",
    "log.mining.transaction.retention.hours": "transactions that last longer",
    "log.mining.buffer.deferred.transaction.retention.ms": "transactions that last longer",
    "log.mining.buffer.transaction.events.threshold": "transactions with more changes",
    "log.mining.username.include.list": "the changes of other users",
    "log.mining.username.exclude.list": "those users' changes",
    "log.mining.clientid.include.list": "the changes of other clients",
    "log.mining.clientid.exclude.list": "those clients' changes",
    "gtid.source.includes": "the changes of other servers",
    "gtid.source.excludes": "those servers' changes",
}


def audit(settings: Mapping[str, str], placeholder: str | None = None) -> list[Risk]:
    """`placeholder` is the one that the project expects, if there is a project."""
    connector = settings.get("connector.class", "").lower()
    risks: dict[str, Risk] = {}
    for rule in _RULES:
        value = settings.get(rule.setting, rule.default).lower()
        if value in rule.unsafe and any(name in connector for name in rule.connectors):
            cause, remedy = f"`{value}` {rule.cause}.", f"Set it to `{rule.safe}`."
            risk = Risk(rule.setting, cause, remedy, rule.kinds is None, rule.kinds or ())
            risks.setdefault(rule.setting, risk)
    return [
        *risks.values(),
        *_skips(settings, connector),
        *_filters(settings, placeholder),
        *_nulls(settings),
        *_transforms(settings),
    ]


def _filters(settings: Mapping[str, str], placeholder: str | None) -> Iterator[Risk]:
    for name, lost in _DISCARDING.items():
        if settings.get(name, "").strip() not in ("", "0"):
            yield Risk(name, f"It discards {lost}.", "Remove it.")
    for name in (name for name in COLUMN_LISTS if settings.get(name)):
        remedy = "Leave out only the columns that the tables' files `exclude`."
        yield Risk(name, "It leaves columns out.", remedy, is_certain=False)
    name = "unavailable.value.placeholder"
    if settings.get(name, USUAL_PLACEHOLDER) != (placeholder or USUAL_PLACEHOLDER):
        cause = "It is not the source's `unavailable_placeholder`, and would be stored as a value."
        yield Risk(name, cause, "Make the two equal.", is_certain=placeholder is not None)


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
    cause = NULLS_AS_DEFAULTS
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
            own = {
                n.removeprefix(prefix): v.lower()
                for n, v in settings.items()
                if n.startswith(prefix)
            }
            if cause := _lost_deletes(own):
                remedy = (
                    "Set it to `rewrite`. Before Debezium 2.5, set `delete.handling.mode` to that."
                )
                yield Risk(prefix + "delete.tombstone.handling.mode", cause, remedy)
            if own.get("replace.null.with.default") != "false":
                yield Risk(
                    prefix + "replace.null.with.default", NULLS_AS_DEFAULTS, "Set it to `false`."
                )
    if settings.get("tombstones.on.delete", "").lower() == "false" and _needs_tombstones(settings):
        cause = "`false` hides deletes, which flattening sends only as tombstones."
        yield Risk("tombstones.on.delete", cause, "Set it to `true`.")


def _lost_deletes(options: Mapping[str, str]) -> str | None:
    if mode := options.get("delete.tombstone.handling.mode"):
        return "`drop` hides deletes." if mode == "drop" else None
    is_kept = options.get("delete.handling.mode", "drop") != "drop"
    if is_kept or options.get("drop.tombstones") == "false":
        return None
    return "Without it, flattening drops deletes up to Debezium 3.1."


def _needs_tombstones(settings: Mapping[str, str]) -> bool:
    """Whether the older options drop each delete, and keep only the tombstone after it."""
    kept = (n.removesuffix("drop.tombstones") for n in settings if n.endswith(".drop.tombstones"))
    return any(
        settings.get(f"{prefix}delete.handling.mode", "drop") == "drop"
        and f"{prefix}delete.tombstone.handling.mode" not in settings
        for prefix in kept
    )
