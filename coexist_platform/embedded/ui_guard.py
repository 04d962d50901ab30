"""Protects Dagster's UI with a token, and refuses cross-site requests."""

import hmac
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

TOKEN_VARIABLE = "COEXIST_UI_TOKEN"
_NO_TOKEN = "Open the address that `coexist up` printed. `coexist credentials` prints it again."


class UiGuard:
    """ASGI middleware. The token comes in the address once, and in a cookie from then on."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app = app
        self._token = token
        # A browser sends a host's cookies to all of its ports.
        self._cookie = f"coexist-{port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = None if scope["type"] == "lifespan" else self._answer(HTTPConnection(scope))
        if answer and scope["type"] == "websocket":
            await WebSocketClose(1008)(scope, receive, send)
        else:
            await (answer or self._app)(scope, receive, send)

    def _answer(self, request: HTTPConnection) -> Response | None:
        """A refusal or a redirect, or None to let the request through."""
        if _is_from_another_site(request):
            return PlainTextResponse("Requests from other sites are refused.", 403)
        if self._matches(request.query_params.get("token", "")):
            query = request.url.remove_query_params("token").query
            place = "/" + request.url.path.lstrip("/\\") + f"?{query}" * bool(query)
            welcome = RedirectResponse(place, 303)
            welcome.set_cookie(self._cookie, self._token, httponly=True, samesite="lax")
            return welcome
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._matches(bearer) or self._matches(request.cookies.get(self._cookie, "")):
            return None
        return PlainTextResponse(_NO_TOKEN, 401)

    def _matches(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(), self._token.encode())


def _is_from_another_site(request: HTTPConnection) -> bool:
    """Another port on this host counts as cross-site too. Only links to a page are allowed."""
    headers = request.headers
    if (origin := headers.get("origin")) and urlsplit(origin).netloc != headers.get("host"):
        return True
    is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    is_link = headers.get("sec-fetch-dest") == "document" and request.scope.get("method") == "GET"
    return is_foreign and not (is_link and "graphql" not in request.url.path)
