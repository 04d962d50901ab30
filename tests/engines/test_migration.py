"""Two sources on real Kafka and Hudi, and reconciliation against a live PostgreSQL."""

import json
from pathlib import Path

from coexist_platform.monitoring.doctor import diagnose
from tests.support.dagster import deployed
from tests.support.engines import assert_plain_hudi
from tests.support.site import eventually
from tests.support.systems import Systems

ALL_TYPES = (
    Path(__file__).parents[1] / "data" / "captures" / "types-avro" / "script.sql"
).read_text()


def test_a_handover_from_the_command_line_and_from_dagster(
    empty_site, servers, spark, name, tmp_path
):
    site, systems = empty_site, Systems(empty_site)
    for system in systems.all:
        system.topic.name = f"{name}.{system.name}"
        servers.create_topic(system.topic.name)
    systems.mapping["topic"] = systems.crm.topic.name
    systems.declare()
    source = servers.source.model_dump(include={"kafka"})
    site.resources("sources", sources={"erp": source, "crm": source})
    servers.produce([system.insert(1, "Ås", "11", "NO") for system in systems.all])
    servers.produce([systems.erp.update(1, phone="the ERP's last")])
    move = ["handover", "contact", "--to", "crm", "--by", "Kari"]
    assert "NOT PASSED  items is 2 records behind erp" in site.run(*move, expect=1).stdout
    site.run(*move, "--force", "--reason", "A test")
    servers.produce([systems.crm.update(1, telephone="new"), systems.erp.update(1, phone="stray")])
    site.run("ingest")
    assert site.values() == [(1, "Ås", "new", "NO")]
    assert_plain_hudi(site, spark)
    assert 'phone="stray"' in site.run("conflicts").stdout
    [shown] = json.loads(site.run("conflicts", "--json").stdout)
    assert "erp owns 2, crm owns 1" in site.run("status").stdout
    with deployed(site, tmp_path / "dagster") as dagster:
        dagster.tick("migration_progress")
        assert dagster.metadata("register", "migration")["share_handed_over"] == 1 / 3
        assert dagster.tick("migration_progress").asset_events == []

        def succeeds(job, **config):
            run_config = {"ops": {job.partition("_")[0]: {"config": config | {"by": "Ola"}}}}
            definition = dagster.definitions.resolve_job_def(job)
            return definition.execute_in_process(run_config, raise_on_error=False).success

        assert succeeds(
            "resolve_conflicts", table="items", conflicts=[shown["number"]], keep="theirs"
        )
        assert not succeeds("handover_process", process="contact", to="erp")
        assert not succeeds("retire_source", source="erp")
    assert (site.values()[0][2], systems.conflicts()) == ("stray", [])
    assert (
        "drop its replication slot"
        in site.run("retire", "erp", "--frozen", "customers", "--frozen", "export").stdout
    )
    servers.produce([systems.erp.update(1, name="Late")]), site.run("ingest")
    assert (site.values()[0][1], site.check("ownership").figures["late_writes"]) == ("Ås", 1)
    servers.delete_topic(systems.erp.topic.name)
    site.run("check")


def test_every_type_reconciles_and_one_oere_is_found_and_mended(
    empty_site, servers, name, tmp_path
):
    site, database = empty_site, servers.create_database(name)
    database.execute(ALL_TYPES.partition("-- @start")[0])
    totals = {"totals": [{"sum": "c_numeric_12_2", "by": "year(c_date)"}]}
    site.table(topic=f"{name}.public.all_types", reconcile=totals)
    # JSON, since Apicurio's converter sends a column's default in place of NULL.
    converter = "org.apache.kafka.connect.json.JsonConverter"
    settings = servers.postgresql_settings(name) | {
        f"{s}.converter": converter for s in ("key", "value")
    }
    with database, servers.capturing(site, name, settings):
        url = f"postgresql://postgres@127.0.0.1:{servers.postgresql.port}/{name}"
        servers.attach(site, database={"url": url, "password": servers.postgresql.password})
        eventually(lambda: site.catch_up() or len(site.rows()) == 5)
        [clean] = json.loads(site.run("reconcile", "--json", "--settle", 0).stdout)
        assert (clean["rows"], clean["not_compared"]) == (
            5,
            ["c_timetz", "c_interval", "c_money", "c_inet"],
        )
        database.execute(f"ALTER PUBLICATION coexist_{name} SET (publish = '')")
        database.execute("UPDATE all_types SET c_numeric_12_2 = c_numeric_12_2 + 0.01 WHERE id = 1")
        printed = site.run("reconcile", "--settle", 0, expect=1).stdout
        assert "1234.57 1234.56 DIFFERS" in " ".join(printed.split())
        with deployed(site, tmp_path / "dagster") as dagster:
            [request] = dagster.fire("reconciliation").run_requests
            request.run_config["ops"]["reconcile"]["config"] |= {"repair": True, "settle": 0}
            assert dagster.launch("reconcile_tables", request).success
            assert dagster.check("items", "reconciled").metadata["repaired"].value == 1
        assert site.rows()[0]["c_numeric_12_2"] == "1234.57"

        path = site.root / "assets" / "items.yaml"
        (spec := json.loads(path.read_text()))["sources"]["crm"] = {"topic": f"{name}.unused"}
        path.write_text(json.dumps(spec)), site.resources("crm", sources={"crm": {}})
        site.approve()
        for identity, level in (("DEFAULT", "error"), ("FULL", "ok")):
            database.execute(f"ALTER TABLE all_types REPLICA IDENTITY {identity}")
            with (ctx := site.ctx).sources:
                assert next(f.level for f in diagnose(ctx) if "whole rows" in f.message) == level
