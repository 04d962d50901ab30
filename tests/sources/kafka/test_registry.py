"""What Confluent's registry has and Apicurio's has not: contexts, and OAuth with extra headers."""

import base64
import json
from contextlib import contextmanager
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from coexist_platform.core.errors import Outage
from coexist_platform.core.schemas import SchemaId
from coexist_platform.project.settings import RegistrySettings
from coexist_platform.sources.kafka.registry import Registry
from tests.support.http import serving

SUBJECTS = {
    "others-value": 1,
    ":.erp:items-value": 1,
    ":.test:items-value": 1,
    "source": 2,
    ":.erp:source": 2,
    ":.test:source": 2,
}


def in_contexts(request):
    """An unqualified subject is looked for in each context, and then the id in the default one."""
    url = urlsplit(request.path)
    if url.path.startswith("/subjects/"):
        return 200, json.dumps({"schema": unquote(url.path.split("/")[2])}).encode()
    asked = parse_qs(url.query).get("subject", [""])[0]
    found = next((s for s in SUBJECTS if asked in (s, s.rpartition(":")[2])), "others-value")
    if url.path.endswith("/versions"):
        return 200, json.dumps([{"subject": found, "version": 1}]).encode()
    return 200, json.dumps(
        {"schema": found, "references": [{"subject": "source", "version": 1}]}
    ).encode()


@pytest.mark.parametrize(
    ("topic", "context", "prefix"),
    [("others", None, ""), ("items", None, ":.erp:"), ("items", "test", ":.test:")],
)
def test_an_id_and_its_references_are_found_in_the_topics_context(topic, context, prefix):
    with serving(in_contexts) as url:
        texts = Registry(RegistrySettings(url=url, context=context)).fetch(
            SchemaId("id", "1"), topic
        )
    assert texts == [f"{prefix}source", f"{prefix}{topic}-value"]


@contextmanager
def behind_oauth(secret="s3cret"):
    """Yields the registry, and the tokens that were given out. Only the last is valid."""
    tokens = []

    def issue(request):
        form = parse_qs(request.rfile.read(int(request.headers["Content-Length"])).decode())
        login = base64.b64decode(request.headers["Authorization"].removeprefix("Basic "))
        if (login, form) != (
            b"register:s3cret",
            {"grant_type": ["client_credentials"], "scope": ["read"]},
        ):
            return 401, b'{"error": "invalid_client"}'
        tokens.append(f"token-{len(tokens)}")
        return 200, json.dumps({"access_token": tokens[-1], "expires_in": 3600}).encode()

    def answer(request):
        sent = request.headers["Authorization"], request.headers["target-sr-cluster"]
        return (200, b"[]") if sent == (f"Bearer {tokens[-1]}", "lsrc-1") else (401, b"")

    with serving(issue) as token_url, serving(answer) as url:
        oauth = {
            "token_url": token_url,
            "client_id": "register",
            "client_secret": secret,
            "scope": "read",
        }
        yield (
            Registry(
                RegistrySettings(url=url, oauth=oauth, headers={"target-sr-cluster": "lsrc-1"})
            ),
            tokens,
        )


def test_a_token_is_kept_until_it_expires_or_is_revoked(set_clock):
    with behind_oauth() as (registry, tokens):
        registry.probe(), registry.probe()
        assert len(tokens) == 1
        set_clock(3590)
        registry.probe()
        assert len(tokens) == 2
        tokens.append("another")
        registry.probe()
        assert len(tokens) == 4


def test_a_wrong_secret_is_an_outage_that_does_not_repeat_it():
    with (
        behind_oauth("hunter2") as (registry, _),
        pytest.raises(Outage, match="`client_secret`") as caught,
    ):
        registry.probe()
    assert "hunter2" not in str(caught.value)
