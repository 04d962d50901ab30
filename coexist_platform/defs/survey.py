"""Finds the tables that have changes to ingest, without reading every idle table each time."""

import hashlib
from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError
from coexist_platform.ingest.follow import has_work, next_commit_at
from coexist_platform.ledger.conditions import Condition
from coexist_platform.migration.write_back.running import is_due, targets
from coexist_platform.monitoring.checks.rounds import after
from coexist_platform.project.table_spec import TableSpec

_READ_IN_ROTATION = 20


class Survey(BaseModel):
    digest: str | None = None
    """Of the sources' settings, conditions and end offsets, if no table was behind."""
    waiting: list[str] = []
    """The streams that could not be read, or have changes that are not yet due."""
    last: str = ""
    """Where the rotation stands. It finds work that Kafka does not show, as after a restore."""


def survey(ctx: Context, group: str, before: Survey) -> tuple[Survey, bool, list[str]]:
    """Also gives whether a table is behind, and the errors of those that cannot be read."""
    specs, conditions = ctx.active_streams(ctx.project.group(group)), ctx.ledger.conditions.all()
    digest = _digest(ctx, specs, conditions) if len(specs) > _READ_IN_ROTATION else None
    now, problems = Survey(digest=digest), [str(error) for error in ctx.project.broken.values()]
    if digest and digest == before.digest:
        turn = after(before.last, (spec.stream_name for spec in specs))[:_READ_IN_ROTATION]
        chosen, now.last = {*turn, *before.waiting}, turn[-1]
        specs = [spec for spec in specs if spec.stream_name in chosen]
    seen = ctx.look(specs)
    for spec in specs:
        topic, condition = seen[spec.stream_name], conditions[spec.stream_name]
        try:
            checkpoint = (store := ctx.store(spec)).checkpoint()
            if isinstance(topic, CoexistError):
                raise topic
            stream = checkpoint.stream(spec.source_name)
            if not (has_work(spec, stream, topic, condition) or store.needs_repair(checkpoint)):
                continue
            if condition.is_ready(spec) and not next_commit_at(store):
                return Survey(), True, problems
        except CoexistError as error:
            problems.append(str(error))
        now.waiting.append(spec.stream_name)
    for spec in targets(ctx, ctx.project.group(group)):
        try:
            if is_due(ctx, spec):
                return Survey(), True, problems
        except CoexistError as error:
            problems.append(str(error))
    return now, False, problems


def _digest(
    ctx: Context, specs: Sequence[TableSpec], conditions: Mapping[str, Condition]
) -> str | None:
    settings = [(spec.stream_name, spec.source.topic, spec.source.exclude) for spec in specs]
    state: list[object] = [settings, sorted(conditions.items())]
    state.append(ctx.look([spec for spec in specs if spec.source.root]))
    specs = [spec for spec in specs if spec.source.topic]
    for source in sorted({spec.source_name for spec in specs}):
        topics = (spec.source.topic for spec in specs if spec.source_name == source)
        try:
            state.append(ctx.sources.cluster(source).end_offsets(topics))
        except CoexistError:
            return None
    return hashlib.sha256(repr(state).encode()).hexdigest()
