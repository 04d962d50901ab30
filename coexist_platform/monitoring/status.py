"""Each table's status, from its timeline, the ledger and Kafka."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Stream
from coexist_platform.core.errors import CoexistError, describe
from coexist_platform.core.point import from_ms
from coexist_platform.core.records import TopicExtent
from coexist_platform.core.units import count, format_seconds
from coexist_platform.ledger.conditions import Condition
from coexist_platform.migration.processes import owners_of
from coexist_platform.migration.write_back.status import WriteBackStatus, write_back_statuses
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.connections import TopicState
from coexist_platform.table.hudi.commits import Commit
from coexist_platform.table.stored import StoredTable
from coexist_platform.table.views.publishing import View, views_of

State = Literal[
    "caught_up",
    "behind",
    "waiting",
    "offline",
    "paused",
    "stopped",
    "retrying",
    "invalid",
    "unapproved",
    "retired",
]
_UNAPPROVED = "It does not run until `coexist approve`."
_GRAVITY = ("caught_up", "waiting", "behind", "offline", "retrying", "stopped", "paused")
"""From least to most severe. A multi-source table shows its sources' most severe state."""


@dataclass(frozen=True)
class TableStatus:
    table: str
    state: State
    rows: int = 0
    lag_records: int | None = None
    """Records in Kafka that the table has not ingested. None if that is unknown."""
    last_commit: datetime | None = None
    newest_change: datetime | None = None
    """When the source committed the newest change that the table has."""
    dead_letters: int = 0
    problem: str | None = None
    notices: list[str] = field(default_factory=list)
    retention_seconds: float | None = None
    """How far back it can be read."""
    gone_within_seconds: float | None = None
    """The longest time from a delete until no file contains the row."""
    view_age_seconds: dict[str, float | None] = field(default_factory=dict)
    """By engine, the age of the oldest commit missing from its view. None if unpublished."""
    owners: dict[str, str] = field(default_factory=dict)
    """The source that owns each of the table's processes."""
    conflicts: int = 0
    approved_by: str | None = None
    proposal: str | None = None
    """A summary of the change awaiting approval."""
    view_instants: dict[str, str | None] = field(default_factory=dict)
    """The commit that each view shows the table as of."""
    commit_interval_seconds: float | None = None
    """How long continuous ingest waits after a commit that touches every file group."""
    needs_attention: bool = False
    """Whether it waits for a person, whatever its state."""
    write_back: list[WriteBackStatus] = field(default_factory=list)

    @property
    def is_well(self) -> bool:
        is_flowing = self.state in ("caught_up", "behind", "waiting", "retired")
        waits = self.needs_attention or self.dead_letters or self.conflicts or self.proposal
        return is_flowing and not (waits or any(one.needs_attention for one in self.write_back))


def table_statuses(ctx: Context, names: Sequence[str] | None = None) -> list[TableStatus]:
    ctx, project = ctx.cached(), ctx.project
    broken = [name for name in names or project.broken if name in project.broken]
    new = [name for name in names or project.unapproved if name in project.unapproved]
    specs = [project.table(name) for name in names or project.tables if name not in broken + new]
    conditions, letters = ctx.ledger.conditions.all(), ctx.ledger.dead_letters.open_counts()
    statuses = [TableStatus(name, "invalid", problem=str(project.broken[name])) for name in broken]
    statuses += [TableStatus(name, "unapproved", proposal=_UNAPPROVED) for name in new]
    commits: dict[str, Commit | None] = {}
    for spec in specs:
        try:
            commits[spec.name] = ctx.store(spec).table.last_commit()
        except (CoexistError, OSError) as error:
            statuses.append(TableStatus(spec.name, "invalid", problem=describe(error)))
    # Query Kafka after reading the commits, so that no table can seem ahead of its topic.
    seen = ctx.look(streams := ctx.active_streams(specs))
    by_table, notices = defaultdict(list), ctx.ledger.notices.all()
    for one in streams:
        by_table[one.name].append(one)
    for name, commit in commits.items():
        spec, checkpoint = project.tables[name], commit and commit.checkpoint
        states, lags = list[tuple[State, str | None]](), []
        for one in by_table[name]:
            stream, topic = (
                checkpoint.stream(one.source_name) if checkpoint else Stream(),
                seen[one.stream_name],
            )
            states.append(_state(one, stream, topic, conditions[one.stream_name]))
            lags += [topic.lag(stream.offsets)] if isinstance(topic, TopicExtent) else []
        state, problem = (
            max(states, key=lambda s: _GRAVITY.index(s[0])) if states else ("retired", None)
        )
        owners = owners_of(ctx.store(spec))
        changed_ms = checkpoint.source_time_ms if checkpoint else None
        statuses.append(
            TableStatus(
                name,
                state,
                checkpoint.rows if checkpoint else 0,
                sum(lags) if lags else None,
                commit.completed if commit else None,
                from_ms(changed_ms) if changed_ms else None,
                letters.get(name, 0),
                problem,
                notices[name],
                spec.readable_for.total_seconds(),
                spec.deleted_row_stays.total_seconds(),
                view_ages(spec, views := readable_views(ctx.store(spec))),
                {process: owners.of_process(process) for process in spec.processes},
                checkpoint.conflicts.open if checkpoint else 0,
                project.approvals[name].by,
                project.proposals[name].summary if name in project.proposals else None,
                {view.engine: view.commit for view in views},
                round(ctx.store(spec).pace().total_seconds(), 1),
                needs_attention=bool(checkpoint and checkpoint.has_rows_left_out),
                write_back=write_back_statuses(ctx, spec),
            )
        )
    return sorted(statuses, key=lambda status: status.table)


def readable_views(store: StoredTable) -> list[View]:
    with suppress(CoexistError):  # The `views` check says what is wrong.
        return views_of(store.table, store.spec)
    return []


def view_ages(spec: TableSpec, views: Iterable[View]) -> dict[str, float | None]:
    return dict.fromkeys(spec.engines) | {view.engine: view_age(view) for view in views}


def view_age(view: View) -> float | None:
    if not view.is_published:
        return None
    since = view.lacks_since
    return max(0.1, round((datetime.now(UTC) - since).total_seconds(), 1)) if since else 0


def view_summary(ages: Mapping[str, float | None], instants: Mapping[str, str | None]) -> list[str]:
    def state(age: float | None) -> str:
        if age is None:
            return "is not published"
        return f"is {format_seconds(age)} old" if age else "is up to date"

    as_of = {engine: f", as of commit {instant}" for engine, instant in instants.items() if instant}
    return [f"The {e} view {state(age)}{as_of.get(e, '')}." for e, age in ages.items()]


def pause_notice(spec: TableSpec, condition: Condition) -> str:
    return f"It was {condition.pause}. `coexist resume {spec.name}` lets it go on."


def left_out_notice(spec: TableSpec, rows: int) -> str:
    source = f" --source {spec.source_name}" * spec.has_several_sources
    return (
        f"The connector took its snapshot again, without {count(rows, 'row')} that the source may "
        f"have deleted. If the source has a `database`, Dagster is about to ask it. Otherwise "
        f"`coexist resnapshot {spec.name}{source}` removes what is gone, and "
        f"`coexist acknowledge {spec.name}` keeps it."
    )


def _state(
    spec: TableSpec, stream: Stream, topic: TopicState, condition: Condition
) -> tuple[State, str | None]:
    if condition.paused:
        return "paused", pause_notice(spec, condition)
    if condition.problem:
        return "stopped" if condition.stop_reason else "retrying", condition.problem
    if isinstance(topic, CoexistError):
        return "offline", str(topic)
    if topic is None and spec.source.root:
        return "waiting", f"{spec.source.root} has no rows yet."
    if topic is None:
        return "waiting", f"Its topic, {spec.source.topic}, does not exist yet."
    if stream.rows_left_out:
        return "behind", left_out_notice(spec, stream.rows_left_out)
    return "caught_up" if stream.has_reached(topic) else "behind", None
