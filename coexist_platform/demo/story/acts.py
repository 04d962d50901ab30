"""The steps of the migration demo, in order. Each raises if the register behaves wrongly."""

import time
from collections.abc import Callable, Iterator, Sequence

from coexist_platform.core.signature import signed
from coexist_platform.demo.story.stage import Stage, failure
from coexist_platform.demo.story.write_back import turn_on_write_back
from coexist_platform.erasure.receipts import receipt_path
from coexist_platform.migration.conflicts import shown_conflicts
from coexist_platform.migration.gates import Gate
from coexist_platform.migration.handover import hand_over
from coexist_platform.migration.processes import progress_summary
from coexist_platform.migration.reconciliation.compare import chosen, reconcile
from coexist_platform.migration.retirement import retire
from coexist_platform.migration.write_back.resolving import resolve
from coexist_platform.monitoring.checks.catalog import CHECKS, run_checks
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.register import Register
from coexist_platform.sources.debezium.connect import Connector

_BY = "demo"
_SECONDS_OF_WORK = 3
_CUSTOMER = 7
_NEW_ADDRESS = "Nyveien 1"


def _erp_alone(stage: Stage) -> str:
    return "The ERP is the only system."


def _shadow(stage: Stage) -> str:
    stage.ctx = turn_on_write_back(stage.ctx, stage.database)
    if hand_over(stage.ctx, "contact", "crm", signed(_BY)).handover:
        raise failure("A process was handed over without a reconciliation.")
    return "Write-back loads the CRM and keeps it up. A handover is refused until it is reconciled."


def _contact(stage: Stage) -> str:
    _hand_over(stage, "contact", "crm")
    with stage.company.still:
        stage.company.move(_CUSTOMER + 1, _NEW_ADDRESS)
        stage.require_right()
        if stage.company.invoice(_CUSTOMER + 1) != _NEW_ADDRESS:
            raise failure("The ERP has sent an invoice to the old address.")
    return f"Contact details belong to the CRM. The ERP's next invoice went to {_NEW_ADDRESS}."


def _stray_write(stage: Stage) -> str:
    stage.company.stray_write(_CUSTOMER, "+47 00 stray")
    stage.require_right(conflicts=1)
    stage.awaited(lambda: _failing(stage, ["ownership"]), "The check let a stray write pass.")
    spec = stage.ctx.project.table("customers")
    [conflict] = (c for c in shown_conflicts(stage.ctx.store(spec)) if c.source == "erp")
    if conflict.theirs != {"phone": "+47 00 stray"}:
        raise failure("The conflict does not show what the ERP wrote.")
    resolve(stage.ctx, spec, [conflict.number], "register", signed(_BY))
    return "A phone number typed into the ERP was caught, failed a check, and was put right."


def _new_customer(stage: Stage) -> str:
    _hand_over(stage, "customer-master", "crm")
    with stage.company.still:
        key = stage.company.add_customer()
        stage.require_right()
        if not (number := stage.company.number_of("customers", key)):
            raise failure("A customer that was made in the CRM has got no number.")
    return f"A customer made in the CRM is number {number} in the ERP, the register and the CRM."


def _moving(process: str, owner: str, what: str) -> Callable[[Stage], str]:
    def act(stage: Stage) -> str:
        _hand_over(stage, process, owner)
        return f"{what} in the {owner.upper()}, and written to the other system."

    return act


def _erasure(stage: Stage) -> str:
    project = stage.stack.project
    stage.company.forget(_CUSTOMER)
    [receipt] = Register(project.root).erase("customer", _CUSTOMER, by=_BY, now=True)
    if receipt["state"] != "gone" or not receipt["tables"]["invoices"]["held"]:
        raise failure("The erasure was not proved, or did not hold the invoice.")
    page = receipt_path(project, receipt["erasure"], ".html")
    return f"A customer is erased, though both systems keep them: {page.as_uri()}"


def _retirement(stage: Stage) -> str:
    ctx = stage.ctx
    if retire(ctx, "erp", signed(_BY)).retirement:
        raise failure("The ERP was retired while it owned the customers.")
    _hand_over(stage, "customer-master", "crm")
    with stage.company.still:
        stage.require_right()
        time.sleep(_SECONDS_OF_WORK)  # For the last echoes.
        _require_passed(retire(ctx, "erp", signed(_BY), frozen=["invoices"]).gates)
    _switch_off_erp(stage)
    return f"The ERP's connector, topics and database are gone. {progress_summary(ctx)}"


def _afterwards(stage: Stage) -> str:
    stage.awaited(lambda: not _failing(stage, list(CHECKS)), "A check fails.")
    return "The consumer reads on from its first cursor, and every check passes."


ACTS: dict[str, Callable[[Stage], str]] = {
    "ERP alone": _erp_alone,
    "Module in shadow": _shadow,
    "Contact handed over": _contact,
    "A stray write": _stray_write,
    "Customers handed over": _new_customer,
    "Orders handed over": _moving("sales", "crm", "Orders are taken"),
    "Orders handed back": _moving("sales", "erp", "Orders are taken"),
    "Customers handed back": _moving("customer-master", "erp", "Customers are made"),
    "Orders handed over again": _moving("sales", "crm", "Orders are taken"),
    "An erasure": _erasure,
    "ERP retired": _retirement,
    "Life after the ERP": _afterwards,
}


def play(stage: Stage) -> Iterator[dict[str, str]]:
    for name, act in ACTS.items():
        what = act(stage)
        time.sleep(_SECONDS_OF_WORK)
        yield {"stage": name, "what": what, "right": stage.require_right()}


def _hand_over(stage: Stage, process: str, to: str) -> None:
    """Reconcile under traffic, then pause writes only for the handover itself."""
    ctx = stage.ctx
    for spec, processes in chosen(ctx, (), to, process):
        report = reconcile(ctx, spec, processes)
        if not report.result.is_clean or not all(total.agrees for total in report.totals):
            raise failure(f"{spec.name}: {report.result.summary}")
    with stage.company.still:
        stage.require_right()
        _require_passed(hand_over(ctx, process, to, signed(_BY)).gates)
        stage.company.owners[process] = to


def _require_passed(gates: Sequence[Gate]) -> None:
    for gate in gates:
        if not gate.passed:
            raise failure(f"The gate {gate.name} was not passed. {gate.message}")


def _failing(stage: Stage, checks: Sequence[str]) -> bool:
    inspection, tables = Inspection(stage.ctx), stage.ctx.project.tables
    return not all(r.passed for table in tables for r in run_checks(inspection, table, checks))


def _switch_off_erp(stage: Stage) -> None:
    sources = stage.ctx.sources
    if connector := Connector.of("erp", sources.settings("erp")):
        connector.remove()
    cluster = sources.cluster("erp")
    cluster.delete_topics([topic for topic in cluster.topics() if topic.startswith("erp.public.")])
    with stage.database.connect() as server:
        in_use = "SELECT 1 FROM pg_replication_slots WHERE database = 'erp' AND active"
        stage.awaited(lambda: not server.execute(in_use).fetchall(), "The connector did not stop.")
        server.execute("DROP DATABASE erp WITH (FORCE)")  # Its slot goes with it.
