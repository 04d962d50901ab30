"""Runs `coexist propose` for one source: gathers evidence, then drafts tables and a connector."""

from collections.abc import Mapping, Sequence

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError, UsageError, suggest
from coexist_platform.core.reporter import Reporter
from coexist_platform.migration.write_back.grants import grant_steps
from coexist_platform.project.json_schema import write_table_schema
from coexist_platform.project.project import Project
from coexist_platform.proposals import gathering
from coexist_platform.proposals.connector import Captured, plan_capture
from coexist_platform.proposals.drafted_files import DraftedFiles
from coexist_platform.proposals.drafter import Drafter, ProposalRequest
from coexist_platform.proposals.evidence import Evidence
from coexist_platform.proposals.from_database import Survey
from coexist_platform.proposals.mapping.drafting import add_mappings, find_mappings
from coexist_platform.proposals.outcome import SourceOutcome
from coexist_platform.proposals.selection import names_any
from coexist_platform.proposals.table_names import name_tables
from coexist_platform.sources.databases.catalogue import TableName
from coexist_platform.sources.databases.connection import SourceDatabase
from coexist_platform.sources.debezium.connector_settings import connection_settings

USUAL_SOURCE = "erp"


def chosen_source(project: Project, named: str | None) -> str:
    used = [source for spec in project.written.values() for source in spec.sources]
    known = list(project.settings.sources or dict.fromkeys(used))
    if named and project.settings.sources and named not in known:
        raise UsageError("--source", f"There is no source `{named}`.", suggest(named, known))
    if not named and len(known) > 1:
        raise UsageError("--source", "The project has several sources.", suggest("", known))
    return named or next(iter(known), USUAL_SOURCE)


def propose(
    ctx: Context, source: str, request: ProposalRequest, reporter: Reporter
) -> SourceOutcome:
    project, outcome = ctx.project, SourceOutcome(source)
    files = DraftedFiles(project.root, dry_run=request.dry_run)
    settings = None if request.events else ctx.sources.database(source)
    database = SourceDatabase(settings) if settings else None
    if request.events:
        survey = gathering.from_file(ctx, source, request.events)
    else:
        survey, outcome.problems = gathering.from_servers(
            ctx, source, database, request.watch, reporter
        )
    outcome.skipped |= survey.skipped
    if not request.apart:
        outcome.mappings = find_mappings(ctx, source, _asked_for(survey, request), files)
        ctx = add_mappings(ctx, source, outcome.mappings, files)
    tables = name_tables(ctx.project, source, survey.tables, files.topics)
    drafter = Drafter(ctx, source, request, files, tables, survey)
    try:
        outcome.tables = list(drafter.outcomes(outcome))
        if not (outcome.tables or outcome.skipped or outcome.left_out):
            raise _nothing_found(ctx, source, database)
        if database and connection_settings(project.source(source).database):
            _propose_capture(ctx, database, survey, drafter.captured(), files, outcome)
    finally:
        files.save_record()
    if not request.dry_run:
        write_table_schema(project.root)
    return outcome


def _asked_for(survey: Survey, request: ProposalRequest) -> list[Evidence]:
    def is_named(evidence: Evidence, patterns: Sequence[str]) -> bool:
        return any(names_any(one, (evidence.table.name, str(evidence.table))) for one in patterns)

    wanted = (one for one in survey.tables if is_named(one, request.tables or ["*"]))
    return [one for one in wanted if not is_named(one, request.exclude)]


def _propose_capture(
    ctx: Context,
    database: SourceDatabase,
    survey: Survey,
    captured: Mapping[TableName, Captured] | None,
    files: DraftedFiles,
    outcome: SourceOutcome,
) -> None:
    name = outcome.source
    if captured is None:
        cause = "It was left as it is, since a table's file is broken or its table was skipped."
        remedy = "Mend that, and run `coexist propose` again."
        outcome.problems.append(CoexistError(f"The connector of {name}", cause, remedy))
        return
    source, prefix = ctx.project.source(name), gathering.topic_prefix(ctx, name)
    if captured:
        grants = list(grant_steps(ctx, name, database))
        capture = plan_capture(
            name, source, database, survey, captured, prefix, files.has_drafted, grants
        )
        outcome.connector, outcome.sql = capture.settings, capture.steps
        for file, text in capture.files.items():
            outcome.files[file] = "drafted" if files.write(file, text) else "kept"


def _nothing_found(ctx: Context, source: str, database: SourceDatabase | None) -> UsageError:
    if database:
        return UsageError(database.place, "It has no tables.", "Check the database's name.")
    cause = (
        "None of its topics has Debezium's rows."
        if ctx.sources.has_kafka(source)
        else "There is nothing to read it from."
    )
    remedy = "Pass --database URL or --events FILE, or describe its Kafka in resources/."
    return UsageError(f"Source {source}", cause, remedy)
