"""Tools that show how things stand. None gives a row value or a secret."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from coexist_platform.agent.pages import Answer, Offset, page, text_page
from coexist_platform.agent.session import Session
from coexist_platform.core.errors import UsageError, suggest
from coexist_platform.monitoring.checks.catalog import CHECKS, evaluate
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.report.numbers import table_report
from coexist_platform.monitoring.status import table_statuses
from coexist_platform.project.agent_drafts import draft_paths
from coexist_platform.project.json_schema import table_schema
from coexist_platform.proposals import gathering
from coexist_platform.proposals.proposing import chosen_source
from coexist_platform.sources.databases.connection import SourceDatabase


@dataclass(frozen=True)
class Looking:
    session: Session

    def catalogue(self, offset: Offset = 0) -> Answer:
        """The project's sources, and its tables with their columns and what you may read."""
        with self.session.running() as ctx:
            project, drafted = ctx.project, draft_paths(ctx.project.root)
            grant = project.settings.agents.get(self.session.agent)

            def facts(name: str) -> Answer:
                spec = project.written.get(name)
                columns = (
                    ctx.store(spec).checkpoint().columns if spec and name in project.tables else ()
                )
                return {
                    "table": name,
                    "description": spec and spec.description,
                    "key": spec and spec.key,
                    "sources": list(spec.sources) if spec else [],
                    "columns": {column.name: str(column.type) for column in columns},
                    "is_approved": name in project.approvals,
                    "has_draft": name in drafted,
                    "granted_columns": grant.tables.get(name) if grant else None,
                }

            tables = page(map(facts, sorted({*project.names, *drafted})), offset)
            return {"sources": list(project.settings.sources)} | tables

    def profile(self, source: str | None = None, offset: Offset = 0) -> Answer:
        """A source's own tables: columns, keys, sizes, and the columns that look personal."""
        with self.session.running() as ctx:
            settings = ctx.sources.database(source := chosen_source(ctx.project, source))
            database = SourceDatabase(settings) if settings else None
            survey, problems = gathering.from_servers(
                ctx, source, database, 0, self.session.reporter
            )
        tables = (
            {
                "table": str(one.table),
                "topic": one.topic,
                "rows": one.rows,
                "columns": dict(one.columns),
            }
            | {
                "key": one.key,
                "foreign_keys": one.foreign_keys,
                "personal_columns": dict(one.personal),
            }
            | {"secret_columns": list(one.secrets), "warnings": one.warnings}
            for one in survey.tables
        )
        return page(tables, offset) | {"problems": list(map(str, problems))}

    def status(self, offset: Offset = 0) -> Answer:
        """Each table's state, lag and owners, and its counts of conflicts and dead letters."""
        with self.session.running() as ctx:
            return page(table_statuses(ctx), offset)

    def checks(self, table: str) -> Answer:
        """Runs a table's checks, and alerts nobody."""
        with self.session.running() as ctx:
            name = table if table in ctx.project.unapproved else ctx.project.table(table).name
            return page(evaluate(Inspection(ctx, thorough=False), name, list(CHECKS)), 0)

    def numbers(self, table: str, days: Annotated[float, Field(ge=0.01, le=92)] = 7) -> Answer:
        """The copy's age when read, the share rewritten a day, and the time to a deletion."""
        with self.session.running() as ctx:
            return page([table_report(ctx.store(ctx.project.table(table)), days)], 0)

    def table_schema(self, offset: Offset = 0) -> Answer:
        """The JSON Schema of a table file."""
        return text_page(json.dumps(table_schema()), offset)

    def manual(self, name: str | None = None, offset: Offset = 0) -> Answer:
        """A page of the manual, such as `reference/tables.md`, or else the list of its pages."""
        installed = Path(__file__).parent / "manual"
        folder = installed if installed.is_dir() else Path(__file__).parents[2] / "docs"
        pages = {str(path.relative_to(folder)): path for path in sorted(folder.rglob("*.md"))}
        if name is None:
            return page(pages, offset)
        if name not in pages:
            raise UsageError("The manual", "It has no such page.", suggest(name, pages))
        return text_page(pages[name].read_text(encoding="utf-8"), offset)
