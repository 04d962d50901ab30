"""Updates a receipt with the results of deletes and searches."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta

from coexist_platform.core.receipt import Copy, Held, Receipt, TableAccount
from coexist_platform.erasure.proof.findings import Findings
from coexist_platform.privacy.matching import Match
from coexist_platform.project.table_spec import TableSpec

_LOOK_AGAIN = timedelta(days=1)


@dataclass
class RowCounts:
    """Rows deleted and blanked in one table, by erasure number."""

    deleted: Counter[int] = field(default_factory=Counter)
    blanked: Counter[int] = field(default_factory=Counter)

    def add(self, matches: Sequence[Match]) -> None:
        doomed = {(match.row, match.erasure) for match in matches if match.dooms}
        exposed = {(match.row, match.erasure) for match in matches if match.is_exposed}
        self.deleted.update(erasure for _, erasure in doomed)
        self.blanked.update(erasure for _, erasure in exposed - doomed)


def held_rows(findings: Findings, erasures: Iterable[int], spec: TableSpec) -> Held | None:
    held = {row for erasure in erasures for row in findings.holds.get((erasure, spec.name), ())}
    if not held or not spec.legal_hold:
        return None
    keys, days = zip(*held, strict=True)
    basis = spec.legal_hold.basis
    return Held(rows=len(set(keys)), basis=basis, first_until=min(days), last_until=max(days))


def hidden(receipt: Receipt, row_counts: Mapping[str, RowCounts]) -> Receipt:
    """Records a logical delete. The first one's rows were already counted with the request."""
    if receipt.state == "requested":
        return receipt.but(state="hidden", event="hidden", hidden_at=datetime.now(UTC))
    tables, number = dict(receipt.tables), receipt.erasure
    for name, counts in row_counts.items():
        if counts.deleted[number] or counts.blanked[number]:
            account = tables.get(name, TableAccount())
            tables[name] = account.but(
                rows_deleted=account.rows_deleted + counts.deleted[number],
                rows_blanked=account.rows_blanked + counts.blanked[number],
            )
    return receipt.but(tables=tables, event="more rows hidden")


def reopened(receipt: Receipt, specs: Sequence[TableSpec], *, is_found_again: bool) -> Receipt:
    """Reopens a receipt. Copies verified or attested earlier become outstanding again."""
    stale = Copy(status="outstanding", detail="The erasure was opened again.")
    return receipt.but(
        state="found_again" if is_found_again else "hidden",
        event="found again" if is_found_again else "more rows to erase",
        deadline=datetime.now(UTC) + min(spec.deadline for spec in specs),
        gone_from_register_at=None,
        gone_everywhere_at=None,
        copies=dict.fromkeys(receipt.copies, stale),
    )


def searched(receipt: Receipt, findings: Findings, specs: Sequence[TableSpec]) -> Receipt:
    """Records a search. The person is gone only if all files were decoded and none matched."""
    number = receipt.erasure
    accounts = {spec.name: _account(receipt, findings, spec) for spec in specs}
    tables = {n: a for n, a in accounts.items() if n in receipt.tables or a != TableAccount()}
    is_clear = not findings.holds_anything_of(number) and not findings.doubts
    if not receipt.is_pending:
        return receipt.but(tables=tables, event="searched")
    updated = receipt.but(tables=tables, last_search=findings.summary(number), event="searched")
    if is_clear and receipt.hidden_at:
        return updated.but(state="gone", event="gone", gone_from_register_at=datetime.now(UTC))
    return updated


def with_copies(receipt: Receipt, copies: dict[str, Copy]) -> Receipt:
    receipt = receipt.but(copies=copies)
    is_settled = not receipt.holds and all(c.status != "outstanding" for c in copies.values())
    if receipt.state == "gone" and is_settled:
        return receipt.but(state="complete", event="complete", gone_everywhere_at=datetime.now(UTC))
    if receipt.state == "complete" and not is_settled:
        return receipt.but(state="gone", gone_everywhere_at=None)
    return receipt


def counted(receipt: Receipt, previous: Receipt, writes_suppressed: int) -> Receipt:
    """Updates the suppressed-write count. A new one reopens cleared source and topic copies."""
    if writes_suppressed == previous.writes_suppressed:
        return receipt
    belied = [n for n in previous.upstream_cleared if receipt.copies.get(n) == previous.copies[n]]
    again = Copy(status="outstanding", detail="The source has sent the person again since.")
    receipt = receipt.but(writes_suppressed=writes_suppressed)
    return (
        with_copies(receipt, receipt.copies | dict.fromkeys(belied, again)) if belied else receipt
    )


def next_look(receipt: Receipt) -> datetime | None:
    """When to check the erasure next. Removed files or consumer progress make it due sooner."""
    ends = (held.first_until for held in receipt.holds.values() if held.first_until.year < 9999)
    times = [datetime.combine(end, time.min, UTC) + timedelta(days=1) for end in ends]
    if receipt.is_pending:
        now, last = datetime.now(UTC), receipt.last_search
        is_passing = last and set(last.found) == {"spark_scratch"}
        times.append(now + (timedelta(minutes=2) if is_passing else _LOOK_AGAIN))
        times += [receipt.deadline] if receipt.deadline > now else []
    elif receipt.awaits_old_versions:
        times.append(datetime.now(UTC) + _LOOK_AGAIN)
    return min(times, default=None)


def _account(receipt: Receipt, findings: Findings, spec: TableSpec) -> TableAccount:
    number = receipt.erasure
    notices = [notice for notice in findings.notices[number] if notice.table == spec.name]
    awaited = [notice.sequence for notice in notices if notice.is_personal]
    return receipt.tables.get(spec.name, TableAccount()).but(
        files_left=len({p.path for p in findings.traces[number] if p.table == spec.name}),
        held=held_rows(findings, [number], spec),
        keys_awaiting_consumers=len(awaited),
        awaited_change=max(awaited, default=None),
        numbers_kept_for_consumers=len(notices) - len(awaited),
    )
