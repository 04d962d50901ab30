"""One screen on what is proposed for many tables."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from coexist_platform.core.remarks import by_text, some_of
from coexist_platform.core.units import count, format_size
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.proposals.outcome import SourceOutcome
from coexist_platform.proposals.sizing import amount

_MOST_REMARKS = 8


def proposal_overview(outcome: SourceOutcome) -> Iterator[str]:
    tables = outcome.tables
    states = ", ".join(f"{n:,} {state}" for state, n in Counter(t.state for t in tables).items())
    rows, size = sum(t.rows or 0 for t in tables), sum(t.stored_bytes or 0 for t in tables)
    yield f"Tables:    {states or 'none'}, with {count(rows, 'row')} and about {format_size(size)}"
    yield from _people(
        {t.table: t.subject for t in tables if t.subject},
        [subject for t in tables for subject in t.erased_with],
        [(t.table, t.legal_hold) for t in tables if t.legal_hold],
    )
    secrets = [f"{table.table}.{column}" for table in tables for column in table.secrets]
    yield f"Secrets:   {f'{some_of(secrets, 4)}, excluded' if secrets else 'none found'}"
    left_out = {**outcome.left_out, **outcome.skipped}
    yield f"Left out:  {count(len(left_out), 'table')}" + (
        ". `coexist propose TABLE` brings one in." * bool(outcome.left_out)
    )
    yield from remark_lines(left_out.items())
    costs = [t.compaction_bytes_per_day for t in tables if t.compaction_bytes_per_day is not None]
    prices = [t.compaction_price_per_day for t in tables if t.compaction_price_per_day is not None]
    told = f"compaction writes about {format_size(sum(costs))} a day"
    told += f" ({amount(sum(prices))})" * bool(prices)
    unknown = f"not known for {count(len(tables) - len(costs), 'table')} without measured traffic"
    yield f"Cost:      {'; '.join([told] * bool(costs) + [unknown] * (len(costs) < len(tables)))}"
    looks = [(table.table, warning) for table in tables for warning in table.warnings]
    looks += [(t.table, f"Proposed: {d}. {d.why}") for t in tables for d in t.differences]
    yield f"To check:  {count(len(dict(looks)), 'table')}"
    yield from remark_lines(looks)


def approval_overview(
    new: Sequence[TableSpec], edits: Sequence[tuple[str, str]], left_out: int
) -> Iterator[str]:
    """`edits` has each change to an approved table, and each of its consequences."""
    yield f"Tables:    {len(new):,} new, {len(dict(edits)):,} edited"
    if new:
        yield from _people(
            _homes(new),
            [subject for spec in new for subject in {rule.subject for rule in spec.personal_data}],
            [(spec.name, spec.legal_hold.term.written()) for spec in new if spec.legal_hold],
        )
        excluded = [f"{t.name}.{c}" for t in new for s in t.sources.values() for c in s.exclude]
        yield f"Excluded:  {some_of(excluded, 4) or 'no column'}"
        yield from [f"Left out:  {count(left_out, 'table')} of the source's"] * bool(left_out)
        budgets = [spec.compaction.budget for spec in new if spec.type == "merge_on_read"]
        yield f"Cost:      the budgets let compaction write up to {format_size(sum(budgets))} a day"
        yield "Retention:"
        yield from remark_lines((spec.name, spec.promise) for spec in new)
        looks = [(t.name, "No key, so an update or a delete stops it.") for t in new if not t.key]
        looks += [(t.name, "Its raw Hudi options are not checked.") for t in new if t.hudi_options]
        looks += [
            (t.name, "Erasure only searches it for mentions.") for t in new if not t.personal_data
        ]
        yield from ["To check:", *remark_lines(looks)] if looks else ()
    # Nothing is signed unseen that could remove data.
    yield from ["Edits:", *remark_lines(edits, len(edits))] if edits else ()


def remark_lines(remarks: Iterable[tuple[str, str]], most: int = _MOST_REMARKS) -> Iterator[str]:
    groups = list(by_text(remarks).items())
    if len(groups) > most:
        groups.sort(key=lambda group: -len(group[1]))
    yield from (f"  {some_of(tables, 2)}: {text}" for text, tables in groups[:most])
    yield from [f"  And {len(groups) - most:,} more."] * (len(groups) > most)


def _homes(specs: Sequence[TableSpec]) -> dict[str, str]:
    """Each table whose key is a subject's id. The one that is named for them comes last."""
    keyed = (
        (s.name, r.subject) for s in specs for r in s.personal_data if r.by == s.key and r.is_plain
    )
    return dict(sorted(keyed, key=lambda home: (home[1] in home[0].lower(), -len(home[0]))))


def _people(
    subjects: Mapping[str, str], erased_with: Sequence[str], holds: Sequence[tuple[str, str]]
) -> Iterator[str]:
    homes = {subject: f" in {table}," for table, subject in subjects.items()}
    told = [
        f"{subject}{homes.get(subject, '')} reaching {count(tables, 'table')}"
        for subject, tables in Counter(erased_with).most_common()
    ]
    yield f"Subjects:  {'; '.join(told) or 'none, so nobody can be erased'}"
    held = [f"{some_of(tables, 4)}, for {term}" for term, tables in by_text(holds).items()]
    yield f"Held:      {'; '.join(held) or 'nothing'}"
