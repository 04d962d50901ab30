"""Describes the effects of approving a proposal, for the reviewer."""

import math
from collections.abc import Iterator
from datetime import timedelta

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.errors import CoexistError
from coexist_platform.core.units import count, format_duration, format_size
from coexist_platform.joins.erasability import out_of_reach
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.migration.write_back.review import write_back_consequences
from coexist_platform.project.approval import Proposal
from coexist_platform.project.join_links import Tables, linked_joins
from coexist_platform.project.personal_data import PersonalData
from coexist_platform.project.project import Project
from coexist_platform.project.table_source import TableSource
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.exclusions import excluded_columns, has_new_exclusions
from coexist_platform.table.stored import StoredTable


def consequences(ctx: Context, proposal: Proposal, *, compares_rows: bool = True) -> list[str]:
    new, old = proposal.spec, ctx.project.tables.get(proposal.spec.name)
    if new.inputs:
        new = linked_joins(ctx.project.written)[0][new.name]
    try:
        stored = ctx.store(new).checkpoint()
    except CoexistError as error:
        return [f"What follows for the stored table cannot be told. {error}"]
    return [
        *_of_layout(old, new, stored),
        *_of_retention(old, new, stored),
        *_of_history(old, new),
        *_of_compaction(ctx.ledger, old, new),
        *_of_pace(ctx.store(new), old, stored),
        *_of_sources(ctx.project.written, old, new, stored),
        *(
            line
            for one in new.streams
            for line in write_back_consequences(ctx, old, one, compares_rows)
        ),
        *_of_exclusions(ctx.project, new, stored),
        *_of_people(old, new),
        *_of_readers(old, new),
    ]


def _of_layout(old: TableSpec | None, new: TableSpec, stored: Checkpoint) -> Iterator[str]:
    if stored.sequence and stored.layout != new.layout:
        yield (
            f"The table stops until `coexist rebuild {new.name}` has copied its "
            f"{count(stored.rows, 'row')} into the new layout."
        )
    if old is None or old.key != new.key:
        yield (
            f"Rows with the same ({', '.join(new.key)}) count as one row."
            if new.key
            else "It has no key, so the first update or delete stops it."
        )


def _of_retention(old: TableSpec | None, new: TableSpec, stored: Checkpoint) -> Iterator[str]:
    if old is None or (old.retention, old.gone_within) != (new.retention, new.gone_within):
        yield new.promise
    if old and stored.sequence and new.retention < old.retention:
        yield (
            f"The next cleaning removes history older than {format_duration(new.retention)} for "
            "good. A consumer that is further behind has to start again."
        )


def _of_history(old: TableSpec | None, new: TableSpec) -> Iterator[str]:
    before = old.history if old else None
    if new.history and new.history != before:
        yield (
            f"Every version of a row is kept for {new.history.written()} after it ends, from what "
            "the journal still has. A row that the source deletes stays that long too, and only "
            "an erasure removes it sooner."
        )
    if before and (not new.history or new.history.longest < before.longest):
        older = f"older than {new.history.written()}" if new.history else "beyond `retention`"
        yield f"The next cleaning removes the versions {older} for good."


def _of_compaction(ledger: Ledger, old: TableSpec | None, new: TableSpec) -> Iterator[str]:
    budget = new.compaction.budget
    if new.type == "copy_on_write" and (old is None or old.type != new.type):
        yield "Each commit rewrites every file that it touches, and no budget limits that."
    elif new.type == "merge_on_read" and (old is None or old.compaction.budget != budget):
        yield f"Compaction may write up to {format_size(budget)} a day."
        spent = sum(spend.size for spend in ledger.spending.last_day(new.name))
        if spent > budget:
            yield f"It wrote {format_size(spent)} in the last day, so reads will grow slower."


def _of_pace(store: StoredTable, old: TableSpec | None, stored: Checkpoint) -> Iterator[str]:
    new = store.spec
    is_new_budget = old is None or old.compaction.budget != new.compaction.budget
    if is_new_budget and new.type == "merge_on_read" and new.commit_interval is None:
        if stored.sequence:
            pace = format_duration(store.pace())
            yield f"At the table's size that pays for a commit every {pace}."
        elif store.merges_logs and not new.partition_by:
            each = new.paced_size(math.inf, merges_logs=True)
            pace = format_duration(new.pace(each * new.index.buckets * len(new.sources)))
            yield f"That pays for a commit every {pace}, however large the table grows."
        else:
            size = format_size(new.size_paced_at(timedelta(seconds=10)))
            yield f"That pays for a commit every 10s up to a size of {size}, and more often below."


def _of_sources(
    tables: Tables, old: TableSpec | None, new: TableSpec, stored: Checkpoint
) -> Iterator[str]:
    before = old.sources if old else {}
    for name, source in new.sources.items():
        if source.root:
            yield from _of_join(tables, before.get(name), new.through(name), stored)
        elif name not in before:
            yield f"It takes the changes in {source.topic}, from {name}."
        elif stored.sequence and source.topic != before[name].topic:
            yield f"The new topic stops the table until `coexist resnapshot {new.name}`."
        elif stored.sequence and source.as_read.but(exclude=()) != before[name].as_read.but(
            exclude=()
        ):
            yield f"Stored rows stay as {name} sent them, until they change or are resnapshot."
    for name in before.keys() - new.sources.keys():
        yield f"Changes from {name} are no longer taken."
    is_as_owned = old and (old.processes, old.parts) == (new.processes, new.parts)
    if new.has_several_sources and not (is_as_owned and list(before) == list(new.sources)):
        yield f"{new.first_source} owns each of {', '.join(new.processes)} until a handover."


def _of_join(
    tables: Tables, old: TableSource | None, spec: TableSpec, stored: Checkpoint
) -> Iterator[str]:
    if (new := spec.source.as_read) == (old and old.as_read):
        return
    yield f"It is made of {', '.join(new.inputs)}, and follows their changes."
    for join in new.join:
        if not (join.first_by or set(tables[join.table].key) <= join.match.keys()):
            yield f"Where several rows of {join.table} match, the one with the lowest key is taken."
    if stored.sequence:
        yield "Every row is joined anew, and those that are no longer in the result are deleted."
    if names := ", ".join(f"`{name}`" for name in out_of_reach(spec, stored)):
        yield f"The past values of {names} are removed for good, since no erasure could find them."


def _of_exclusions(project: Project, new: TableSpec, stored: Checkpoint) -> Iterator[str]:
    if not has_new_exclusions(new, stored):
        return
    if names := ", ".join(f"`{name}`" for name in excluded_columns(project, new, stored)):
        yield (
            f"The stored values of {names} are removed for good from the table, its journal, its "
            f"views and its dead letters. That copies its {count(stored.rows, 'row')}."
        )
    else:
        yield (
            "No stored column is removed: each has another name than those excluded, places the "
            "rows, or comes from another source too. Dead letters lose the excluded values."
        )


def _of_people(old: TableSpec | None, new: TableSpec) -> Iterator[str]:
    before = old.personal_data if old else ()
    for rule in (rule for rule in new.personal_data if rule not in before):
        yield f"Erasing a person ({rule.subject}) {_effect(rule)}."
    for subject in sorted(
        {rule.subject for rule in before} - {r.subject for r in new.personal_data}
    ):
        yield f"Erasing a person ({subject}) no longer removes rows of this table."
    if old is None and not new.personal_data:
        yield "It declares no personal data, so erasure only searches it for mentions."
    if new.redact_mentions != (old.redact_mentions if old else False):
        columns = (
            "its text" if isinstance(new.redact_mentions, bool) else ", ".join(new.redact_mentions)
        )
        yield (
            f"Mentions of erased people are redacted from {columns}, for good."
            if new.redact_mentions
            else "Mentions of erased people are no longer redacted when the source sends them."
        )
    if new.legal_hold != (old.legal_hold if old else None):
        hold = new.legal_hold
        yield (
            f"Rows are kept from erasure for {hold.term.written()} after `{hold.column}`."
            if hold
            else "The rows of people already erased, which the hold has kept, go for good."
        )


def _effect(rule: PersonalData) -> str:
    rows = f"the rows that are theirs by ({', '.join(rule.by)})"
    rows += f", through {rule.through}" if rule.through else ""
    rows += f", after `{rule.prefix}`" if rule.prefix else ""
    rows += f", at `{rule.json_path}`" if rule.json_path else ""
    rows += "".join(f", where {n} is {' or '.join(its)}" for n, its in rule.where.items())
    effect = f"blanks {', '.join(rule.blank)} in {rows}" if rule.blank else f"deletes {rows}"
    effect += f", and blanks {', '.join(rule.blank_if_held)} in held rows" * bool(
        rule.blank_if_held
    )
    return effect + ", even if that row is held" * bool(rule.through and not rule.held_with_parent)


def _of_readers(old: TableSpec | None, new: TableSpec) -> Iterator[str]:
    before = old.engines if old else ()
    for engine in (engine for engine in new.engines if engine not in before):
        yield f"Its {engine} view is published, and is as fresh as the last compaction."
    for engine in (engine for engine in before if engine not in new.engines):
        yield f"Its {engine} view is removed, and whatever reads it fails."
    if new.hudi_options != (old.hudi_options if old else {}):
        yield "Raw options go to Hudi as they are, and what they do is not checked."
