"""A table's checks. Dagster and `coexist check` run the same ones."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.ingest.workbench import Workbench
from coexist_platform.model.errors import CoexistError, describe
from coexist_platform.model.keys import record_keys
from coexist_platform.model.names import KEY
from coexist_platform.model.table_spec import TableSpec
from coexist_platform.model.units import count


@dataclass(frozen=True)
class Verdict:
    passed: bool
    message: str
    figures: dict[str, int | float] = field(default_factory=dict)


@dataclass(frozen=True)
class CheckResult:
    table: str
    check: str
    passed: bool
    message: str
    figures: dict[str, int | float]


def key_uniqueness(bench: Workbench, spec: TableSpec) -> Verdict:
    """No two rows have the same key. Reads the key columns from the table's own files."""
    table = bench.store(spec).table
    commit = table.last_commit()
    columns = commit.checkpoint.key_columns if commit else []
    pieces = table.scan(columns) if commit else ()
    # Made afresh from the columns, since an outside writer may have set Hudi's key wrongly.
    parts = [record_keys(rows, columns) if columns else rows[KEY] for rows in pieces]
    keys = pa.chunked_array([chunk for part in parts for chunk in part.chunks], pa.string())
    surplus = len(keys) - pc.count_distinct(keys.cast(pa.large_string())).as_py()
    figures: dict[str, int | float] = {"rows": len(keys), "duplicates": surplus}
    if not surplus:
        return Verdict(True, f"{count(len(keys), 'row')}, each with its own key.", figures)
    message = (
        f"{count(surplus, 'row')} with another row's key, or none. Something else has written to "
        f"the table: stop it, and run `coexist resnapshot {spec.name}`."
    )
    return Verdict(False, message, figures)


def flowing(bench: Workbench, spec: TableSpec) -> Verdict:
    """The table is neither stopped for a decision nor failing to commit."""
    condition = bench.ledger.conditions.of(spec.name)
    if condition.problem:
        return Verdict(False, condition.problem, {"failures": condition.failures})
    return Verdict(True, "Paused by a person." if condition.paused else "Nothing holds it up.")


def dead_letters(bench: Workbench, spec: TableSpec) -> Verdict:
    """No record has been set aside and left there."""
    letters = bench.ledger.dead_letters.open_in(spec.name, values=False)
    if not letters:
        return Verdict(True, "No record is set aside.", {"open": 0})
    message = (
        f"{count(len(letters), 'record')} set aside. {letters[0].record.address}: "
        f"{letters[0].cause} See `coexist dead-letters`, then replay or discard."
    )
    return Verdict(False, message, {"open": len(letters)})


CHECKS: dict[str, Callable[[Workbench, TableSpec], Verdict]] = {
    check.__name__: check for check in (key_uniqueness, flowing, dead_letters)
}


def run_checks(
    bench: Workbench, table: str, names: Iterable[str] = tuple(CHECKS)
) -> list[CheckResult]:
    """A check that cannot be evaluated fails."""
    results = []
    for name in names:
        try:
            verdict = CHECKS[name](bench, bench.project.table(table))
        except (CoexistError, OSError) as error:
            verdict = Verdict(False, describe(error))
        results.append(CheckResult(table, name, verdict.passed, verdict.message, verdict.figures))
    return results
