import json

import pytest

from coexist_platform.project.settings import SourceSettings
from coexist_platform.sources.debezium.audit import audit
from coexist_platform.sources.debezium.connector_settings import with_safe_defaults
from tests.support.captures import CAPTURES

JSON = "org.apache.kafka.connect.json.JsonConverter"
FLATTEN = {"transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState"}


def ours(connector):
    given = {"connector.class": f"io.debezium.connector.{connector}.X", "value.converter": JSON}
    source = SourceSettings(kafka={"bootstrap_servers": "k:1"}, connector={"settings": given})
    return with_safe_defaults("erp", source)


@pytest.mark.parametrize("connector", ["postgresql", "mariadb"])
def test_our_own_defaults_lose_nothing(connector):
    assert audit(ours(connector)) == []


@pytest.mark.parametrize(
    ("connector", "setting", "value", "fix"),
    [
        ("postgresql", "decimal.handling.mode", "double", "`precise`"),
        ("postgresql", "time.precision.mode", "connect", "`adaptive`"),
        ("postgresql", "snapshot.mode", "no_data", "`initial`"),
        ("postgresql", "errors.tolerance", "all", "`none`"),
        ("postgresql", "event.converting.failure.handling.mode", None, "`fail`"),
        ("postgresql", "event.processing.failure.handling.mode", "skip", "`fail`"),
        ("postgresql", "interval.handling.mode", None, "`string`"),
        ("postgresql", "field.name.adjustment.mode", "avro", "`avro_unicode`"),
        ("postgresql", "slot.drop.on.stop", "true", "`false`"),
        ("postgresql", "skipped.operations", None, "`none`"),
        ("postgresql", "skipped.operations", "d, u", "`none`"),
        ("postgresql", "column.truncate.to.20.chars", "a.b.c", "Remove"),
        ("postgresql", "value.converter.replace.null.with.default", None, "`false`"),
        ("mariadb", "bigint.unsigned.handling.mode", None, "`precise`"),
        ("mariadb", "enable.time.adjuster", None, "`false`"),
        ("mysql", "inconsistent.schema.handling.mode", "warn", "`fail`"),
        ("sqlserver", "time.precision.mode", None, "`isostring`"),
        ("oracle", "lob.enabled", None, "`true`"),
        ("mysql", "time.precision.mode", "connect", "`adaptive_time_microseconds`"),
        ("postgresql", "binary.handling.mode", "base64", "`bytes`"),
        ("postgresql", "include.unknown.datatypes", None, "`true`"),
        ("postgresql", "column.include.list", "a.b.c", "`exclude`"),
        ("postgresql", "unavailable.value.placeholder", "(same)", "equal"),
        ("oracle", "log.mining.transaction.retention.ms", "3600000", "Remove"),
        ("oracle", "log.mining.buffer.transaction.events.threshold", "1000", "Remove"),
        ("oracle", "log.mining.username.exclude.list", "BATCH", "Remove"),
    ],
)
def test_a_setting_that_loses_data_is_named_with_its_fix(connector, setting, value, fix):
    settings = {k: v for k, v in (ours(connector) | {setting: value}).items() if v is not None}
    assert fix in {risk.setting: risk.remedy for risk in audit(settings)}[setting]


def test_flattening_and_confluents_converter_have_their_own_traps():
    settings = (
        ours("postgresql") | FLATTEN | {"transforms.flat.delete.tombstone.handling.mode": "drop"}
    )
    settings["value.converter"] = "io.confluent.connect.avro.AvroConverter"
    assert [risk.setting for risk in audit(settings)] == [
        "value.converter.ignore.default.for.nullables",
        "transforms.flat.delete.tombstone.handling.mode",
        "transforms.flat.replace.null.with.default",
    ]


def test_the_losses_seen_in_the_captures_are_foretold():
    settings = json.loads((CAPTURES / "types-avro" / "connector.json").read_text())["config"]
    assert {"value.converter", "interval.handling.mode"} <= {r.setting for r in audit(settings)}


@pytest.mark.parametrize(
    ("options", "tombstones", "is_safe"),
    [
        ({}, "true", False),
        ({"delete.handling.mode": "rewrite"}, "false", True),
        ({"drop.tombstones": "false"}, "true", True),
        ({"drop.tombstones": "false"}, "false", False),
        ({"delete.tombstone.handling.mode": "rewrite"}, "false", True),
    ],
)
def test_flattening_has_to_be_told_to_keep_deletes(options, tombstones, is_safe):
    options = options | {"replace.null.with.default": "false"}
    settings = FLATTEN | {f"transforms.flat.{name}": value for name, value in options.items()}
    assert (
        not audit(ours("postgresql") | settings | {"tombstones.on.delete": tombstones})
    ) == is_safe
