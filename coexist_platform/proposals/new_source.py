"""Describes a source in resources/, given only its database's address."""

import os

from pydantic import ValidationError

from coexist_platform.core.errors import Outage, UsageError
from coexist_platform.core.names import is_safe, safe_name
from coexist_platform.project.project import Project
from coexist_platform.project.settings import DatabaseSettings
from coexist_platform.proposals.connector import password_variable
from coexist_platform.proposals.drafts import inline
from coexist_platform.sources.databases.connection import SourceDatabase


def with_database(project: Project, name: str, url: str, *, dry_run: bool) -> Project:
    """Add the source to the project. Its file is written only after a connection succeeds."""
    source, variable, file = project.source(name), password_variable(name), f"resources/{name}.yaml"
    if not is_safe(name):
        raise UsageError("--source", "It is also used as a file name.", f"Use `{safe_name(name)}`.")
    try:
        database = DatabaseSettings.model_validate(
            {"url": url, "password": os.environ.get(variable, "")}
        )
    except ValidationError:
        remedy = f"Write `postgresql://user@host:port/name`, and put the password in {variable}."
        raise UsageError("--database", "It is no address, or holds a password.", remedy) from None
    if source.database and source.database.url == url:
        return project
    if source.database or (project.root / file).exists():
        cause = f"The source {name} is described in resources/ already."
        raise UsageError("--database", cause, "Set its `database` there, or pass another --source.")
    try:
        with SourceDatabase(database).reading():
            pass
    except Outage as error:
        remedy = f"Check the address, and that {variable} holds the password."
        raise Outage(url, error.cause, remedy) from None
    lines = ["sources:", f"  {inline(name)}:", "    database:", f"      url: {inline(url)}"]
    lines += [f"      password: ${{{variable}}}"] if database.password else []
    if not dry_run:
        (project.root / "resources").mkdir(exist_ok=True)
        (project.root / file).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return project.with_source(name, source.but(database=database))
