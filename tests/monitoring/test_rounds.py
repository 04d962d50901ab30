import math

from coexist_platform.ledger.alerts import Alert
from coexist_platform.monitoring.alerts.digest import digest
from coexist_platform.monitoring.checks.catalog import evaluate
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.checks.rounds import in_the_others, next_tables


def test_eight_rounds_reach_every_table_and_a_new_one_does_not_wait():
    tables, last, reached = [f"t{n:04}" for n in range(1000)], "", set()
    states = {(table, "approved"): True for table in tables}
    for _ in range(8):
        last = (chosen := next_tables(tables, last, states))[-1]
        reached |= set(chosen)
    assert len(reached) == 1000
    assert next_tables([*tables, "z"], "", states)[0] == "z"


def test_a_fault_in_several_tables_is_looked_for_in_all_and_told_in_one_line(empty_site):
    tables = [f"t{n}" for n in range(9)]
    for table in tables:
        empty_site.table(table, approved=False)
    inspection = Inspection(empty_site.ctx)
    first = [result for table in tables[:3] for result in evaluate(inspection, table, ["approved"])]
    assert in_the_others(inspection, first[:1], tables, {}, math.inf) == []
    results = first + in_the_others(inspection, first, tables, {}, math.inf)
    alerts = [Alert(1, 0, r.table, r.check, r.passed, r.message, 0) for r in results]
    [line] = digest("register", alerts).lines
    assert ("and 1 more." in line, "coexist approve TABLE" in line) == (True, True)
