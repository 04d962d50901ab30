"""The register's state, for Prometheus."""

import hmac
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Thread
from typing import Any, get_args
from wsgiref.simple_server import WSGIRequestHandler, make_server
from wsgiref.types import StartResponse

from prometheus_client import CollectorRegistry, generate_latest, make_wsgi_app
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import ThreadingWSGIServer
from prometheus_client.registry import Collector

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError, UsageError
from coexist_platform.embedded.credentials import credentials_of
from coexist_platform.monitoring.consumers import consumer_statuses
from coexist_platform.monitoring.status import State, TableStatus, table_statuses
from coexist_platform.project.loader import load_project

_GAUGES = {
    "rows": "Rows in the table.",
    "lag_records": "Records in Kafka that the table has yet to take.",
    "last_commit_timestamp_seconds": "When the table last committed.",
    "newest_change_timestamp_seconds": "When the source committed the table's newest change.",
    "dead_letters": "Open dead letters.",
    "base_bytes": "Size of the current base files.",
    "log_bytes": "Size of the logs that readers have to merge.",
    "log_files": "Number of the logs that readers have to merge.",
    "old_files": "Files kept only for reading the past.",
    "compaction_budget_bytes": "What compaction may write in a day.",
    "compaction_spent_bytes": "What compaction wrote in the last day.",
}
_WRITE_BACK = {
    "waiting": "Changes that the source has yet to be sent.",
    "lag_seconds": "How long the oldest of them has waited.",
    "failures": "Changes that could not be delivered.",
}


def metrics_text(ctx: Context) -> str:
    return generate_latest(_registry(ctx)).decode()


@contextmanager
def serving_metrics(ctx: Context, host: str, port: int) -> Iterator[str]:
    """Serve the metrics in the background, and yield the URL to scrape."""
    app, token = make_wsgi_app(_registry(ctx)), credentials_of(ctx.project).metrics

    def guarded(request: dict[str, Any], respond: StartResponse) -> Iterable[bytes]:
        given = request.get("HTTP_AUTHORIZATION", "").encode()
        if hmac.compare_digest(given, f"Bearer {token}".encode()):
            answer: Iterable[bytes] = app(request, respond)
            return answer
        respond("401 Unauthorized", [("WWW-Authenticate", "Bearer")])
        return [b"Send the token from `coexist credentials`.\n"]

    class Server(ThreadingWSGIServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = make_server(host, port, guarded, Server, _Unlogged)
        Thread(target=server.serve_forever, daemon=True).start()
    except OSError as error:
        cause = f"Metrics cannot be served there ({error.strerror})."
        raise UsageError(f"{host}:{port}", cause, "Choose another port.") from None
    try:
        yield f"http://{host}:{server.server_port}/metrics"
    finally:
        server.shutdown()
        server.server_close()


class _Unlogged(WSGIRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


def _registry(ctx: Context) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_RegisterCollector(ctx))
    return registry


class _RegisterCollector(Collector):
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def collect(self) -> Iterator[Metric]:
        ctx = replace(self._ctx, project=load_project(self._ctx.project.root))
        statuses = table_statuses(ctx)
        yield from _tables(ctx, statuses)
        yield from _readers(ctx, statuses)
        yield from _write_backs(statuses)
        checks = GaugeMetricFamily(
            "coexist_check_passed", "As last evaluated.", labels=["table", "check"]
        )
        for (table, check), passed in ctx.ledger.alerts.check_states().items():
            if any(status.table == table for status in statuses):
                checks.add_metric([table, check], passed)
        yield checks
        waiting = GaugeMetricFamily(
            "coexist_alerts_waiting", "Alerts that have yet to be delivered.", labels=["channel"]
        )
        for name in ctx.project.settings.alerts:
            told_through = ctx.ledger.alerts.channel(name).told_through
            waiting.add_metric([name], len(ctx.ledger.alerts.after(told_through)))
        yield waiting


def _tables(ctx: Context, statuses: list[TableStatus]) -> Iterator[Metric]:
    gauges = {
        name: GaugeMetricFamily(f"coexist_table_{name}", about, labels=["table"])
        for name, about in _GAUGES.items()
    }
    states = GaugeMetricFamily("coexist_table_state", "1 for its state.", labels=["table", "state"])
    changes = CounterMetricFamily("coexist_table_changes", "Changes journaled.", labels=["table"])
    for status in statuses:
        for state in get_args(State):
            states.add_metric([status.table, state], state == status.state)
        if status.state != "invalid":
            checkpoint = ctx.store(ctx.project.table(status.table)).checkpoint()
            changes.add_metric([status.table], checkpoint.sequence)
            for name, value in _figures(ctx, status).items():
                if value is not None:
                    gauges[name].add_metric([status.table], value)
    yield from (states, changes, *gauges.values())


def _readers(ctx: Context, statuses: list[TableStatus]) -> Iterator[Metric]:
    about = "Since the first commit that the view lacks."
    views = GaugeMetricFamily("coexist_view_age_seconds", about, labels=["table", "engine"])
    about = "How long the consumer's oldest unread change has waited."
    unread = GaugeMetricFamily(
        "coexist_consumer_unread_seconds", about, labels=["table", "consumer"]
    )
    for status in statuses:
        for engine, age in status.view_age_seconds.items():
            if age is not None:
                views.add_metric([status.table, engine], age)
        with suppress(CoexistError):  # The `consumers` check says what is wrong.
            for reader in consumer_statuses(ctx, status.table):
                unread.add_metric([status.table, reader.consumer], reader.unread_seconds)
    yield from (views, unread)


def _write_backs(statuses: list[TableStatus]) -> Iterator[Metric]:
    for name, about in _WRITE_BACK.items():
        gauge = GaugeMetricFamily(f"coexist_write_back_{name}", about, labels=["table", "source"])
        for status in statuses:
            for one in status.write_back:
                gauge.add_metric([status.table, one.source], getattr(one, name))
        yield gauge


def _figures(ctx: Context, status: TableStatus) -> dict[str, float | None]:
    spec, committed, changed = (
        ctx.project.table(status.table),
        status.last_commit,
        status.newest_change,
    )
    view = ctx.store(spec).files()
    return {
        "rows": status.rows,
        "lag_records": status.lag_records,
        "last_commit_timestamp_seconds": committed.timestamp() if committed else None,
        "newest_change_timestamp_seconds": changed.timestamp() if changed else None,
        "dead_letters": status.dead_letters,
        "base_bytes": sum(slice_.base_size for slice_ in view.current.values()),
        "log_bytes": sum(slice_.log_size for slice_ in view.current.values()),
        "log_files": sum(len(slice_.logs) for slice_ in view.current.values()),
        "old_files": sum(len(slice_.files) for slice_ in view.superseded),
        "compaction_budget_bytes": spec.compaction.budget,
        "compaction_spent_bytes": sum(s.size for s in ctx.ledger.spending.last_day(spec.name)),
    }
