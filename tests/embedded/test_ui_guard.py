"""Whom the UI admits. tests/end_to_end has the real one, in a browser."""

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from coexist_platform.embedded.ui_guard import UiGuard

OWN = "http://127.0.0.1:3000"


async def greet(socket):
    await socket.accept()
    await socket.send_text("rows")


@pytest.fixture
def browser():
    page = Route("/{path:path}", lambda _: PlainTextResponse("rows"), methods=["GET", "POST"])
    ui = Starlette(routes=[WebSocketRoute("/graphql", greet), page])
    return TestClient(UiGuard(ui, "right", 3000), OWN)


def opens_socket(browser, **headers):
    try:
        with browser.websocket_connect("ws://127.0.0.1:3000/graphql", headers=headers) as socket:
            return socket.receive_text() == "rows"
    except WebSocketDisconnect:
        return False


@pytest.mark.parametrize("address", ["/", "/graphql", "/?token=", "/?token=wrong", "/?token=ø"])
def test_without_the_token_nothing_is_served(browser, address):
    assert (browser.get(address).status_code, opens_socket(browser)) == (401, False)


def test_the_token_is_given_once_and_leaves_the_address(browser):
    answer = browser.get("/assets/orders?view=checks&token=right")
    assert (answer.text, answer.url) == ("rows", f"{OWN}/assets/orders?view=checks")
    assert browser.post("/graphql", headers={"Origin": OWN}).text == "rows"
    assert opens_socket(browser, origin=OWN)


def test_the_redirect_stays_on_the_site(browser):
    answer = browser.get(f"{OWN}//example.com/?token=right", follow_redirects=False)
    assert answer.headers["location"] == "/example.com/"


@pytest.mark.parametrize("origin", ["https://example.com", "http://127.0.0.1:8000", "null"])
def test_another_site_cannot_use_the_cookie(browser, origin):
    browser.get("/?token=right")
    assert browser.post("/graphql", headers={"Origin": origin}).status_code == 403
    assert not opens_socket(browser, origin=origin)


@pytest.mark.parametrize(
    ("path", "kind", "status"),
    [("/runs", "document", 200), ("/runs", "iframe", 403), ("/graphql", "document", 403)],
)
def test_another_site_may_only_link_to_a_page(browser, path, kind, status):
    browser.get("/?token=right")
    headers = {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": kind}
    assert browser.get(path, headers=headers).status_code == status
