"""Access tokens for OAuth's client credentials grant, each kept until it is about to expire."""

import ssl
from threading import Lock
from typing import Any

from coexist_platform.core.errors import Outage
from coexist_platform.io.settings import OAuthSettings

_LEEWAY = 30

_tokens: dict[OAuthSettings, Any] = {}
_lock = Lock()


def access_token(oauth: OAuthSettings, tls: ssl.SSLContext, *, trust_env: bool, renew: bool) -> str:
    with _lock:
        if renew or oauth not in _tokens or _tokens[oauth].is_expired(_LEEWAY):
            _tokens[oauth] = _fetch(oauth, tls, trust_env)
        return str(_tokens[oauth]["access_token"])


def _fetch(oauth: OAuthSettings, tls: ssl.SSLContext, trust_env: bool) -> Any:
    # Slow to import, and most projects have no use for it.
    from authlib.integrations.httpx_client import OAuth2Client

    secret, options = (
        oauth.client_secret.get_secret_value(),
        {"verify": tls, "trust_env": trust_env},
    )
    try:
        with OAuth2Client(oauth.client_id, secret, scope=oauth.scope, **options) as client:
            token = client.fetch_token(oauth.token_url, grant_type="client_credentials", timeout=10)
        token["access_token"]
    except Exception as error:  # Its text may quote the answer, and so a token.
        cause = f"It gives no token ({type(error).__name__})."
        remedy = "Check that it runs, and `client_id`, `client_secret` and `scope` in resources/."
        raise Outage(f"The OAuth server at {oauth.token_url}", cause, remedy) from None
    return token
