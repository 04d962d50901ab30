"""Finds the keys of a person's rows in one table, present and past. Other tables hang on them."""

from coexist_platform.erasure.accounts import Tally
from coexist_platform.erasure.proof.findings import Findings
from coexist_platform.erasure.proof.search import search_table
from coexist_platform.erasure.subjects import claims_of
from coexist_platform.ingest.claims import Claims
from coexist_platform.ingest.store import Store
from coexist_platform.ingest.workbench import Workbench
from coexist_platform.ledger.suppressions import Listed, SuppressionList
from coexist_platform.model.table_spec import TableSpec


def gather_keys(
    bench: Workbench, spec: TableSpec, listed: SuppressionList, findings: Findings
) -> tuple[set[Listed], Tally]:
    """Adds them to the list in memory, and counts the rows that are stored now."""
    store, tally, keys = bench.store(spec), Tally(), set[Listed]()
    if claims := claims_of(bench, spec, listed):
        for rows in store.table.scan(claims.needed_columns):
            tally.add(found := claims.on(rows))
            keys |= claims.keys_of(rows, found) | claims.ids_of(rows, found)
        listed.add(keys)
    findings.keys.clear()
    search_table(bench, spec, listed, findings)
    if claims and (former := findings.keys - keys):
        keys |= _still_theirs(store, claims, former, tally)
        listed.add(keys)
    return keys, tally


def _still_theirs(store: Store, claims: Claims, former: set[Listed], tally: Tally) -> set[Listed]:
    """A row that was deleted is, and so is one that now names nobody."""
    asked = SuppressionList(claims.listed.key, claims.listed.subjects)
    asked.add(former)
    claims, passed_on = claims.with_list(asked), set[Listed]()
    for rows in store.table.scan(claims.needed_columns):
        tally.add(found := claims.on(rows))
        passed_on |= claims.listed_keys(rows) - claims.keys_of(rows, found)
    return former - passed_on
