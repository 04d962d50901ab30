"""An HTTP client for a server described in resources/."""

import ssl
from typing import Any

import httpx

from coexist_platform.core.errors import Outage
from coexist_platform.io.oauth import access_token
from coexist_platform.io.settings import HttpSettings


def is_loopback(url: str) -> bool:
    """Whether the URL is local, and so must bypass any proxy."""
    return httpx.URL(url).host in ("127.0.0.1", "localhost", "::1")


def request(
    server: HttpSettings, what: str, path: str, method: str = "GET", body: Any = None
) -> httpx.Response:
    """Sends one request. Connection, authentication and server errors raise Outage."""
    place = f"{what} at {server.url}"
    # GETs are quick. Other requests can be slow, as when a connector is being set up.
    timeout = httpx.Timeout(10 if method == "GET" else 60, connect=5)
    try:
        # A token may have been revoked before it was to expire.
        for renew in (False, True):
            with _client(server, place, renew=renew) as client:
                response = client.request(method, server.url + path, json=body, timeout=timeout)
            if not (server.oauth and response.status_code == 401):
                break
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            remedy = "Set `ca_file` to the certificate of the authority that signed it."
            raise Outage(place, "Its certificate is not trusted.", remedy) from None
        cause = f"It does not answer ({type(error).__name__})."
        raise Outage(place, cause, "Check that it runs, and its `url` in resources/.") from None
    if response.status_code in (401, 403):
        login = (
            "`oauth` and `headers`" if server.oauth else "`username` and `password`, or `token`,"
        )
        cause = f"It refuses the credentials (HTTP {response.status_code})."
        raise Outage(place, cause, f"Check {login} in resources/.")
    if response.status_code in (408, 429) or response.status_code >= 500:
        raise Outage(place, f"It answers HTTP {response.status_code}.", "See its log.")
    return response


def _client(server: HttpSettings, place: str, *, renew: bool) -> httpx.Client:
    password = server.password.get_secret_value() if server.password else ""
    token = server.token.get_secret_value() if server.token else None
    if oauth := server.oauth:
        trust_env = not is_loopback(oauth.token_url)
        token = access_token(oauth, _tls(server, place), trust_env=trust_env, renew=renew)
    headers = {name: value.get_secret_value() for name, value in server.headers.items()}
    url = httpx.URL(server.url)
    return httpx.Client(
        auth=(server.username, password) if server.username else None,
        headers=headers | ({"Authorization": f"Bearer {token}"} if token else {}),
        verify=_tls(server, place)
        if url.scheme == "https"
        else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        trust_env=not is_loopback(server.url),
    )


def _tls(server: HttpSettings, place: str) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=server.ca_file)
        if server.certificate_file:
            context.load_cert_chain(server.certificate_file, server.key_file)
    except OSError:
        remedy = "Check that `ca_file`, `certificate_file` and `key_file` name PEM files."
        raise Outage(place, "A certificate cannot be loaded.", remedy) from None
    return context
