"""Scores what `propose` finds in public schemas. See docs/reference/proposals.md."""

import argparse
import gzip
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ruamel.yaml import YAML

from coexist_platform.cli.commands.propose import proposal_lines
from coexist_platform.cli.terminal import grid
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.postgresql import PostgreSQL
from coexist_platform.proposals.drafter import ProposalRequest
from coexist_platform.proposals.proposing import propose
from tests.support.site import Site

ANSWERS = YAML(typ="safe").load(Path(__file__).with_name("answers.yaml"))
HEADER = ("SCHEMA", "TABLES", "SUBJECTS", "FALSE", "COLUMNS", "FALSE", "REACHED BY ERASURE")


def proposed(server, name, dump, folder):
    """psql goes on past a statement that needs a missing extension or data file."""
    url = f"postgresql://postgres@127.0.0.1:{server.port}/{name}"
    with server.connect() as connection:
        connection.execute(f"CREATE DATABASE {name}")
    with (gzip.open if dump.suffix == ".gz" else open)(dump, "rb") as file:
        lines = (line for line in file if not line.startswith((b"\\c", b"DROP DATABASE")))
        command, secret = [shutil.which("psql"), "-q", url], {"PGPASSWORD": server.password}
        subprocess.run(command, input=b"".join(lines), env=secret, capture_output=True, check=True)
    site = Site(folder / name)
    site.resources("erp", sources={"erp": {"database": {"url": url, "password": server.password}}})
    with (ctx := site.ctx).sources:
        return propose(ctx, "erp", ProposalRequest(), Reporter()), site.approve().ctx.project


def scored(name, outcome, project, say):
    answers = ANSWERS[name]
    subjects = {table.table for table in outcome.tables if table.subject}
    wanted = {(table, c) for table, columns in answers["personal"].items() for c in columns}
    found = {(table.table, column) for table in outcome.tables for column in table.personal_columns}
    reached = {
        (table, column)
        for table, column in wanted
        for rule in (project.tables[table].personal_data if table in project.tables else ())
        if not rule.blank or column in rule.blank
    }
    for what, ours, theirs in (
        ("subjects", subjects, {*answers["subjects"]}),
        ("columns", found, wanted),
    ):
        say(f"{name}, {what} missed: {sorted(theirs - ours)}; false: {sorted(ours - theirs)}")
    return (
        name,
        str(len(outcome.tables) + len(outcome.left_out)),
        f"{len(subjects & {*answers['subjects']})} of {len(answers['subjects'])}",
        str(len(subjects - {*answers["subjects"]})),
        f"{len(found & wanted)} of {len(wanted)}",
        str(len(found - wanted)),
        f"{len(reached)} of {len(wanted)}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dumps", nargs="+", type=Path, help=f"named after: {', '.join(ANSWERS)}")
    parser.add_argument("--keep", type=Path, help="a folder for the drafted files")
    given, rows = parser.parse_args(), []

    def say(text):
        sys.stdout.write(text + "\n")

    with tempfile.TemporaryDirectory(prefix="coexist-people-") as folder:
        server = PostgreSQL(Site(Path(folder, "servers")).ctx.project)
        server.start(Reporter())
        try:
            for dump in given.dumps:
                name = dump.name.partition(".")[0]
                outcome, project = proposed(server, name, dump, given.keep or Path(folder))
                say("\n".join(proposal_lines(outcome)))
                rows.append(scored(name, outcome, project, say))
        finally:
            server.stop()
    say(grid(HEADER, rows))


if __name__ == "__main__":
    main()
