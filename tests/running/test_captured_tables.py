from coexist_platform.core.signature import signed
from coexist_platform.repair.drop import drop
from coexist_platform.running.captured_tables import CapturedTables
from coexist_platform.sources.debezium import filters

SECRET = {"exclude": ["name"]}


def sent(site, *, only=True):
    """Whether the connector sends the table, and whether it would send its secret."""
    tables = CapturedTables(site.table("other", topic="erp.public.other").ctx.project)
    dropped = tables.wanted("erp", dropped=True)
    settings = filters.with_wanted({}, tables.wanted("erp"), only=only, dropped=dropped)
    return (
        filters.sends_table(settings, "public.items"),
        filters.sends_column(settings, "public.items", "name"),
    )


def test_a_table_whose_file_and_approval_are_away_is_captured_as_before(disk_site):
    assert sent(disk_site.table(source=SECRET)) == (True, False)
    for name in ("items.yaml", "approvals.jsonl"):
        (disk_site.root / "assets" / name).unlink()
    assert sent(disk_site) == (True, False)
    assert sent(disk_site.table()) == (True, True)


def test_a_dropped_table_is_not_captured_and_its_secret_stays_out_if_it_is(disk_site):
    assert sent(disk_site.table(source=SECRET)) == (True, False)
    drop(disk_site.ctx, "items", signed("Kari"))
    assert (sent(disk_site), sent(disk_site, only=False)) == ((False, False), (True, False))


def test_a_damaged_approval_lets_no_secret_through(disk_site):
    assert sent(disk_site.table(source=SECRET)) == (True, False)
    record = disk_site.root / "assets" / "approvals.jsonl"
    first, second, third = record.read_text().splitlines()
    record.write_text("\n".join([first, second[:-9], third]))
    assert CapturedTables(disk_site.ctx.project).wanted("erp")["public.items"] == ["name"]
