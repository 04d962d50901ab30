"""init, up, down and credentials."""

from __future__ import annotations

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from coexist_platform.cli.opening import warn_of_proposals
from coexist_platform.cli.options import HERE, AsJson, Key, Port, ProjectFolder, Yes
from coexist_platform.cli.terminal import confirm, reporter, say, visible, write, write_json


def init(
    folder: Annotated[str | None, typer.Argument(metavar="DIR", help="Same as --project.")] = None,
    project: ProjectFolder = HERE,
    signer: Annotated[
        str, typer.Option(metavar="NAME", help="List your SSH key under this name.")
    ] = "",
    key: Key = "",
    yes: Yes = False,
) -> None:
    """Start a project. Files that are already there are left alone."""
    from coexist_platform.project.scaffold import create_project

    root = (HERE / folder if folder else project).resolve()
    for name in create_project(root):
        say(f"Wrote {name}")
    _offer_signing(root, signer, key, yes=yes)
    write(f"{root} is a project. `coexist propose --database URL` drafts its tables.")


def _offer_signing(root: Path, name: str, key: str, *, yes: bool) -> None:
    from coexist_platform.cli.commands.approve import review_lines
    from coexist_platform.core.signature import signed
    from coexist_platform.io import ssh
    from coexist_platform.project.approvals_file import read_approvals
    from coexist_platform.project.signers import SIGNERS_FILE
    from coexist_platform.proposals.first_signer import start_signing
    from coexist_platform.proposals.project_changes import ProjectChange
    from coexist_platform.proposals.reviews import project_review

    def review(changes: list[ProjectChange]) -> None:
        for line in (line for change in changes for line in review_lines(project_review(change))):
            write(visible(line))
        confirm(f"Sign that as {name}?", yes=yes)

    if (root / SIGNERS_FILE).exists() or read_approvals(root).signers:
        return
    key = key or next(ssh.own_keys(), "")
    if key and not name and sys.stdin.isatty():
        question = f"To sign decisions with {key[:60]}, give your name. Enter leaves them unsigned"
        name = typer.prompt(question, default="", show_default=False, err=True)
    if name:
        start_signing(root, signed(name, key=key), review)
        say(f"Wrote {SIGNERS_FILE}. Decisions now take a listed key.")
    else:
        say("Approvals are unsigned. `coexist init --signer NAME` lists your SSH key for that.")


def up(project: ProjectFolder = HERE, port: Port = None) -> None:
    """Run Dagster for a project, with Kafka and Spark unless it has its own."""
    from coexist_platform.embedded.server import Server
    from coexist_platform.project.loader import load_project
    from coexist_platform.running.stack import needs_streaming, open_stack

    loaded = load_project(project)
    for error in loaded.file_errors.values():
        say(f"Error: {error}")
    warn_of_proposals(loaded)
    with suppress(KeyboardInterrupt), open_stack(loaded, port, reporter) as stack:
        if needs_streaming(loaded):
            stack.run_streaming()
            write(f"Kafka: {Server.of(loaded, 'kafka').address}")
            write(
                f"Schema registry: http://{Server.of(loaded, 'registry').address}/apis/ccompat/v7"
            )
            write(f"Kafka Connect: http://{Server.of(loaded, 'connect').address}")
        write(f"Dagster UI: {stack.run_register()}")
        say("Running. `coexist credentials` has the servers' passwords. Ctrl-C stops everything.")
        while True:
            stack.tend()
            time.sleep(1)


def down(project: ProjectFolder = HERE) -> None:
    """Stop the servers that a killed command has left running."""
    from coexist_platform.project.loader import load_alerts_only
    from coexist_platform.running.stack import take_down

    # It has to work while a file is broken, or a secret is not in the environment.
    is_project = (project / ".coexist").is_dir()
    stopped = take_down(load_alerts_only(project)) if is_project else []
    write(f"Stopped {', '.join(stopped)}." if stopped else "No server was left running.")


def credentials(project: ProjectFolder = HERE, as_json: AsJson = False) -> None:
    """Print how to connect to the embedded servers that are running. It shows their secrets."""
    from coexist_platform.project.loader import load_project
    from coexist_platform.running.access import access_to

    servers = access_to(load_project(project))
    if as_json:
        write_json(servers)
    for server, settings in () if as_json else servers.items():
        write("\n".join([server, *(f"  {name}: {value}" for name, value in settings.items())]))
