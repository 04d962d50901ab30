"""alerts and metrics."""

from __future__ import annotations

import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from coexist_platform.cli.opening import project_context
from coexist_platform.cli.options import HERE, AsJson, ProjectFolder
from coexist_platform.cli.terminal import grid, say, visible, write, write_json
from coexist_platform.core.errors import Outage, UsageError

if TYPE_CHECKING:
    from coexist_platform.project.project import Project


def alerts(
    project: ProjectFolder = HERE,
    test: Annotated[
        bool, typer.Option("--test", help="Send a test message to every channel.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the last 30 days' alerts, and say whether each channel has had them."""
    with project_context(project) as ctx:
        if test:
            problems = _test_channels(ctx.project)
            if as_json:
                write_json(problems)
            else:
                write("\n".join(visible(p or f"{name}: sent") for name, p in problems.items()))
            raise typer.Exit(1 if any(problems.values()) else 0)
        recorded = ctx.ledger.alerts.after(0)
        states = {name: ctx.ledger.alerts.channel(name) for name in ctx.project.settings.alerts}
    waiting = {
        name: sum(a.id > state.told_through for a in recorded) for name, state in states.items()
    }
    if as_json:
        channels = [
            {"name": n, "waiting": waiting[n], "problem": s.problem} for n, s in states.items()
        ]
        write_json({"alerts": [alert.facts() for alert in recorded], "channels": channels})
        return
    rows = [
        (
            f"{datetime.fromtimestamp(a.at, UTC):%Y-%m-%d %H:%M:%S}",
            *(a.subject, a.check_name, "recovered" if a.passed else "FAILED", a.message),
        )
        for a in recorded
    ]
    write(grid(("WHEN (UTC)", "SUBJECT", "CHECK", "CHANGE", ""), rows) if rows else "No alerts.")
    for name, state in states.items():
        write(visible(f"{name}: {waiting[name]} waiting. {state.problem or ''}".rstrip()))
    if not states:
        say("Nobody is told of these. Add `alerts` to resources/.")


def _test_channels(project: Project) -> dict[str, str | None]:
    from coexist_platform.monitoring.alerts.channels import send
    from coexist_platform.monitoring.alerts.digest import Digest

    if not project.settings.alerts:
        raise UsageError("resources/", "It names no channel.", "Add `alerts` to a file there.")
    name, problems = project.root.name, dict.fromkeys(project.settings.alerts)
    for channel, settings in project.settings.alerts.items():
        try:
            send(channel, settings, Digest(name, f"{name}: a test", ["Alerts arrive here."], []))
        except Outage as error:
            problems[channel] = str(error)
    return problems


def metrics(
    project: ProjectFolder = HERE,
    port: Annotated[
        int | None, typer.Option(min=0, max=65_535, help="Serve them on this port until stopped.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Print the tables' metrics in Prometheus's format, or serve them."""
    from coexist_platform.monitoring.metrics import metrics_text, serving_metrics

    with project_context(project) as ctx:
        if port is None:
            write(metrics_text(ctx).rstrip("\n"))
            return
        with suppress(KeyboardInterrupt), serving_metrics(ctx, host, port) as url:
            write(f"Metrics: {url}")
            while True:
                time.sleep(60)
