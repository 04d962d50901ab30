"""Turns write-back on in both directions, as an administrator would."""

import json
import secrets

from psycopg import sql

from coexist_platform.context import Context
from coexist_platform.core.signature import signed
from coexist_platform.embedded.ports import HOST
from coexist_platform.embedded.postgresql import PostgreSQL
from coexist_platform.migration.write_back.grants import grant_steps
from coexist_platform.migration.write_back.operations import catch_up
from coexist_platform.migration.write_back.running import targets
from coexist_platform.project.loader import yaml_files
from coexist_platform.proposals.approving import approve_all
from coexist_platform.sources.databases.connection import SourceDatabase

_ACCOUNT = "writer"
_SYSTEMS = ("erp", "crm")
# The company cancels an order every few seconds.
_DELETES_PER_HOUR = 10_000


def turn_on_write_back(ctx: Context, database: PostgreSQL) -> Context:
    """Also loads the CRM, by catching it up. Returns the project as it is afterwards."""
    root = ctx.project.root
    _open_account(ctx, database)
    for file in yaml_files(root / "assets"):
        file.write_text(file.read_text().replace("# write_back:", "write_back:"))
    ctx = ctx.reloaded()
    for name in _SYSTEMS:
        settings = ctx.sources.database(name)
        assert settings is not None
        with database.connect(name) as connection:
            for step in grant_steps(ctx, name, SourceDatabase(settings)):
                connection.execute(";".join(step.statements).encode())
    approve_all(ctx.project, signed("demo"))
    ctx = ctx.reloaded()
    for spec in targets(ctx, ctx.project.tables.values()):
        catch_up(ctx, spec)
    return ctx


def _open_account(ctx: Context, database: PostgreSQL) -> None:
    password, sources = secrets.token_hex(16), {}
    with database.connect() as server:
        statement = sql.SQL("CREATE ROLE {} LOGIN PASSWORD {}")
        server.execute(statement.format(sql.Identifier(_ACCOUNT), password))
    for name in _SYSTEMS:
        login = {
            "url": f"postgresql://{_ACCOUNT}@{HOST}:{database.port}/{name}",
            "password": password,
        }
        sources[name] = {
            "write_back": {"database": login, "max_deletes_per_hour": _DELETES_PER_HOUR}
        }
    (file := ctx.project.root / "resources" / "write_back.yaml").touch(0o600)
    file.write_text(json.dumps({"sources": sources}, indent=2))
