"""Updates a receipt with the results of deletes and searches."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta

from coexist_platform.core.receipt import Copy, Held, Mentions, Receipt, TableAccount
from coexist_platform.erasure.proof.findings import Cell, Findings
from coexist_platform.erasure.subjects import deadline_of
from coexist_platform.privacy.holds import holders
from coexist_platform.privacy.matching import Match
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec

LOOK_AGAIN = timedelta(days=1)


@dataclass
class RowCounts:
    """Rows deleted, blanked and redacted in one table, by erasure number."""

    deleted: Counter[int] = field(default_factory=Counter)
    blanked: Counter[int] = field(default_factory=Counter)
    columns: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Those that are blanked."""
    redacted: dict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    last_change: int | None = None

    def add(self, matches: Sequence[Match]) -> None:
        doomed = {(match.row, match.erasure) for match in matches if match.dooms}
        exposed = {(c.row, c.erasure) for c in matches if c.is_exposed and not c.is_mention}
        self.deleted.update(erasure for _, erasure in doomed)
        self.blanked.update(erasure for _, erasure in exposed - doomed)
        for match in (c for c in matches if c.is_exposed and (c.row, c.erasure) not in doomed):
            if match.is_mention:
                self.redacted[match.erasure].update(match.blank)
            else:
                known = self.columns[match.erasure]
                known += [name for name in match.blank if name not in known]


def held_rows(
    project: Project, subject: str, findings: Findings, erasures: Iterable[int], spec: TableSpec
) -> Held | None:
    held = {row for erasure in erasures for row in findings.holds.get((erasure, spec.name), ())}
    if not held:
        return None
    keys, days = zip(*held, strict=True)
    bases = (
        table.legal_hold.basis for table in holders(project, spec, subject) if table.legal_hold
    )
    basis = "; ".join(dict.fromkeys(bases))
    return Held(rows=len(set(keys)), basis=basis, first_until=min(days), last_until=max(days))


def mention_counts(cells: Iterable[Cell], table: str) -> dict[str, Mentions]:
    counts = Counter((c.column, c.is_to_be_redacted) for c in cells if c.table == table)
    return {
        column: Mentions(redacted=counts[column, True], outstanding=counts[column, False])
        for column, _ in sorted(counts)
    }


def hidden(receipt: Receipt, row_counts: Mapping[str, RowCounts]) -> Receipt:
    """Records a logical delete. The first one's rows were already counted with the request."""
    tables, number, is_first = dict(receipt.tables), receipt.erasure, receipt.state == "requested"
    for name, counts in row_counts.items():
        account, redacted = tables.get(name, TableAccount()), counts.redacted[number]
        if is_first and name in tables:
            tables[name] = account.but(last_change=counts.last_change)
        elif counts.deleted[number] or counts.blanked[number] or redacted:
            mentions = dict(account.mentions)
            for column, rows in redacted.items():
                was = mentions.get(column, Mentions())
                mentions[column] = was.but(redacted=was.redacted + rows)
            tables[name] = account.but(
                rows_deleted=account.rows_deleted + counts.deleted[number],
                rows_blanked=account.rows_blanked + counts.blanked[number],
                blanked_columns=tuple(
                    dict.fromkeys([*account.blanked_columns, *counts.columns[number]])
                ),
                mentions=mentions,
                last_change=counts.last_change,
            )
    if is_first:
        return receipt.but(
            tables=tables, state="hidden", event="hidden", hidden_at=datetime.now(UTC)
        )
    return receipt.but(tables=tables, event="more rows hidden")


def reopened(
    receipt: Receipt, specs: Sequence[TableSpec], ends: Mapping[str, int], *, is_found_again: bool
) -> Receipt:
    """Reopens a receipt. Copies verified or attested earlier become outstanding again.

    `ends` has each table's last change, which a killed run may have made without recording it.
    """
    stale = Copy(status="outstanding", detail="The erasure was opened again.")
    return receipt.but(
        state="found_again" if is_found_again else "hidden",
        event="found again" if is_found_again else "more rows to erase",
        deadline=datetime.now(UTC) + deadline_of(specs),
        gone_from_register_at=None,
        gone_everywhere_at=None,
        tables={name: its.but(last_change=ends.get(name)) for name, its in receipt.tables.items()},
        copies=dict.fromkeys(receipt.copies, stale),
    )


def searched(
    project: Project, receipt: Receipt, findings: Findings, specs: Sequence[TableSpec]
) -> Receipt:
    """Records a search. The person is gone only if all files were decoded and none matched."""
    number = receipt.erasure
    accounts = {spec.name: _account(project, receipt, findings, spec) for spec in specs}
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


def next_look(receipt: Receipt, awaited: Container[str] = ()) -> datetime | None:
    """When to check the erasure next. Removed files or consumer progress make it due sooner.

    `awaited` names the copies that a later run can clear.
    """
    ends = (held.first_until for held in receipt.holds.values() if held.first_until.year < 9999)
    times = [datetime.combine(end, time.min, UTC) + timedelta(days=1) for end in ends]
    if receipt.is_pending:
        now, last = datetime.now(UTC), receipt.last_search
        is_passing = last and set(last.found) == {"spark_scratch"}
        times.append(now + (timedelta(minutes=2) if is_passing else LOOK_AGAIN))
        times += [receipt.deadline] if receipt.deadline > now else []
    elif receipt.awaits_old_versions or any(name in awaited for name in receipt.outstanding):
        times.append(datetime.now(UTC) + LOOK_AGAIN)
    return min(times, default=None)


def _account(
    project: Project, receipt: Receipt, findings: Findings, spec: TableSpec
) -> TableAccount:
    number = receipt.erasure
    notices = [notice for notice in findings.notices[number] if notice.table == spec.name]
    awaited = [notice.sequence for notice in notices if notice.is_personal]
    account = receipt.tables.get(spec.name, TableAccount())
    left = mention_counts(findings.mentions[number], spec.name)
    return account.but(
        mentions={
            column: account.mentions.get(column, Mentions()).but(
                outstanding=left.get(column, Mentions()).outstanding
            )
            for column in account.mentions | left
        },
        files_left=len({p.path for p in findings.traces[number] if p.table == spec.name}),
        held=held_rows(project, receipt.subject, findings, [number], spec),
        keys_awaiting_consumers=len(awaited),
        awaited_change=max(awaited, default=None),
        numbers_kept_for_consumers=len(notices) - len(awaited),
    )
