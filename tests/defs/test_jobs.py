"""Jobs refuse an unknown name first, and word their remedies for the UI."""

import ast
import re
from pathlib import Path

import pytest

import coexist_platform
from coexist_platform.defs import remedies
from coexist_platform.defs.register_definitions import JOBS
from coexist_platform.defs.remedies import for_the_ui

REQUIRED = {"by": "Kari", "conflicts": [1], "keep": "theirs", "consumer": "report"}
# They show row values, sign with a person's key, or manage files and servers.
IN_A_TERMINAL = {
    *("alerts", "approve", "conflicts", "consumers", "credentials", "dead-letters", "deliveries"),
    *("demo", "doctor", "down", "drop", "erase", "erasures", "init", "propose", "report", "show"),
    *("take-over", "up"),
}


def fields_of(job):
    schema = job.nodes[0].definition.config_schema
    return getattr(schema.config_type, "fields", {}) if schema else {}


def test_every_job_on_tables_refuses_an_unknown_one_and_does_nothing(disk_site, dagster):
    jobs = [job for job in JOBS if fields_of(job).keys() & {"table", "tables"}]
    for job in jobs:
        given = REQUIRED | {"table": "itmes", "tables": ["items", "itmes"]}
        result = dagster.run(job.name, **{n: given[n] for n in fields_of(job) if n in given})
        assert "There is no table `itmes`. Did you mean `items`?" in dagster.log(result), job.name
        assert not result.success
    assert (len(jobs), disk_site.ctx.ledger.alerts.check_states()) == (17, {})
    assert dagster.instance.get_asset_keys() == []


@pytest.mark.parametrize(
    ("job", "config", "nearest"),
    [
        ("erase_people", {"subject": "custmer", "ids": [1]}, "customer"),
        ("erase_people", {"subject": "customer", "ids": [1], "redact": ["itmes"]}, "items"),
        ("handover_process", {"process": "itmes", "to": "erp"}, "items"),
        ("handover_process", {"process": "items", "to": "erpp"}, "erp"),
        ("retire_source", {"source": "erpp"}, "erp"),
    ],
)
def test_other_names_are_refused_too(disk_site, dagster, job, config, nearest):
    disk_site.table(personal_data={"subject": "customer", "by": "id"})
    assert f"Did you mean `{nearest}`?" in dagster.log(dagster.run(job, by="Kari", **config))


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("Run `coexist resnapshot a`.", "Launch the job `resnapshot_table` for a."),
        ("Or run `coexist resume a --accept`.", "Or launch the job `accept_table` for a."),
        (
            "Late. `coexist compact --all a` mends it.",
            "Late. The job `compact_tables` for a with `all` mends it.",
        ),
        (
            "Run `coexist erasures reapply --now`.",
            "Launch the job `finish_erasures` with `reapply` and `now`.",
        ),
        (
            "Run `coexist reconcile --process p --source s`.",
            "Launch the job `reconcile_tables` with `process: p` and `source: s`.",
        ),
        (
            "--force: It is on the record. Give --reason TEXT.",
            "`force`: It is on the record. Give `reason`.",
        ),
        ("Late, so see `coexist status`.", "Late, so see the check `flowing`."),
        ("Run `coexist approve a --by NAME`.", "Run `coexist approve a --by NAME`."),
        ("Run `coexist ingest a --events FILE`.", "Run `coexist ingest a --events FILE`."),
    ],
)
def test_a_remedy_names_the_job(said, shown):
    assert for_the_ui(said) == shown


def texts_in(node):
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "x" for part in node.values)
    elif isinstance(node, ast.Constant):
        yield str(node.value)
    else:
        yield from (text for child in ast.iter_child_nodes(node) for text in texts_in(child))


def test_each_command_in_a_message_has_a_job_or_belongs_in_a_terminal(dagster):
    def left_in(source):
        shown = "\n".join(map(for_the_ui, texts_in(ast.parse(source))))
        commands = re.findall(r"`coexist (\w[^`\n]*)`", shown)
        return {one for one in commands if one.split()[0] not in IN_A_TERMINAL}

    assert left_in('f"Run `coexist clean {name} --twice`."') == {"clean x --twice"}
    package = Path(coexist_platform.__path__[0])
    files = [
        p for p in package.rglob("*.py") if p.relative_to(package).parts[0] not in ("cli", "agent")
    ]
    assert {one for file in files for one in left_in(file.read_text())} == {
        "ingest TABLE --events FILE"
    }
    assert set(remedies.JOBS.values()) <= {job.name for job in dagster.repository.get_all_jobs()}
    assert set(remedies.OPTIONS) <= {name for job in JOBS for name in fields_of(job)}


def test_a_consumer_is_reset(disk_site, dagster, topic):
    disk_site.ingest([topic.insert(id=1)])
    with disk_site.reader().changes(consumer="report") as changes:
        changes.to_pandas()
    assert "Did you mean `report`?" in dagster.log(dagster.run("reset_consumer", consumer="reprot"))
    assert dagster.run("reset_consumer", consumer="report").success
    assert disk_site.ctx.ledger.consumers.cursors() == []
