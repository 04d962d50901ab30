"""Serves the overview, the report and the receipts, in front of Dagster's UI."""

from collections.abc import Callable
from contextlib import suppress

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from coexist_platform.context import Context, open_context
from coexist_platform.core.errors import CoexistError, describe
from coexist_platform.core.reporter import Reporter
from coexist_platform.defs.links import OVERVIEW, RECEIPTS, REPORT, ROOT, Links
from coexist_platform.defs.remedies import for_the_ui
from coexist_platform.erasure.receipt_page import receipt_page
from coexist_platform.monitoring.overview.page import overview_page
from coexist_platform.monitoring.report.numbers import table_report, worst_first
from coexist_platform.monitoring.report.page import report_page
from coexist_platform.project.loader import load_project_again

Page = Callable[[Context, Request], str | None]


def with_pages(dagster: ASGIApp, project: str) -> ASGIApp:
    def route(path: str, page: Page) -> Route:
        def answer(request: Request) -> Response:
            try:
                with open_context(load_project_again(project), Reporter()) as ctx:
                    text = page(ctx, request)
            except Exception as error:
                return PlainTextResponse(for_the_ui(describe(error)), 503)
            if text is None:
                return PlainTextResponse("There is no erasure with that number.", 404)
            return HTMLResponse(text, headers={"Cache-Control": "no-store"})

        return Route(path, answer)

    pages = Starlette(
        routes=[
            route(OVERVIEW, lambda ctx, _: overview_page(ctx, for_the_ui, Links)),
            route(REPORT, _report),
            route(RECEIPTS + "/{number:int}", _receipt),
        ]
    )

    async def either(scope: Scope, receive: Receive, send: Send) -> None:
        is_ours = scope["type"] == "http" and scope["path"].startswith(f"{ROOT}/")
        await (pages if is_ours else dagster)(scope, receive, send)

    return either


def _report(ctx: Context, _: Request) -> str:
    reports = []
    for spec in ctx.project.tables.values():
        with suppress(CoexistError, OSError):  # The overview says what is wrong with it.
            reports.append(table_report(ctx.store(spec)))
    project = ctx.project
    return report_page(project.root.name, worst_first(reports), project.settings.baseline, Links)


def _receipt(ctx: Context, request: Request) -> str | None:
    its = (e.receipt for e in ctx.ledger.erasures.all() if e.id == request.path_params["number"])
    return next((receipt_page(receipt, for_the_ui, Links) for receipt in its), None)
