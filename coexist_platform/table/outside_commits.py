"""Finds the commits that other programs have made to a table."""

from itertools import chain

from coexist_platform.ledger.audits import Audit
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.table.hudi.commits import author
from coexist_platform.table.hudi.table import HudiTable
from coexist_platform.table.hudi.timeline import active_instants, archived_instants


def audit_commits(table: HudiTable, ledger: Ledger) -> Audit:
    """Records outside commits in the ledger, reading only those completed since the last audit."""
    audit, active = ledger.audits.of(table.name), active_instants(table.path)
    since = audit.examined_through
    # Maintenance audits before it archives, but an outside job may archive too.
    is_all_active = not active or active[0].time <= since
    instants = chain(active, () if is_all_active else archived_instants(table.path, since))
    authors = {
        instant.completed: (author(instant), instant.time)
        for instant in instants
        if instant.is_write and instant.completed and instant.completed > since
    }
    if not authors:
        return audit
    outside = {completed: time for completed, (who, time) in authors.items() if who == "outside"}
    return ledger.audits.add_commits(table.name, max(authors), outside)
