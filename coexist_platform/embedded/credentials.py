"""Credentials for a project's embedded servers, generated on first use."""

import base64
import json
import secrets
import time
from typing import Literal

from filelock import FileLock
from pydantic import Field

from coexist_platform.core.errors import CoexistError
from coexist_platform.core.frozen import Frozen
from coexist_platform.io.atomic import replacing
from coexist_platform.project.permissions import private_folder, protect
from coexist_platform.project.project import Project

USER = "coexist"
_CENTURY = 100 * 365 * 86_400


def _secret() -> str:
    """In hex, it needs no escaping in any file or address."""
    return secrets.token_hex(24)


class Credentials(Frozen):
    format: Literal[1] = 1
    kafka: str = Field(default_factory=_secret, repr=False)
    connect: str = Field(default_factory=_secret, repr=False)
    spark: str = Field(default_factory=_secret, repr=False)
    dagster: str = Field(default_factory=_secret, repr=False)
    metrics: str = Field(default_factory=_secret, repr=False)
    registry: str = Field(repr=False)
    """A signed token, which is all that Apicurio 2 can check without an identity server."""
    registry_public_key: str


def credentials_of(project: Project) -> Credentials:
    path = project.state_folder / "run" / "credentials.json"
    if not path.exists():
        protect(project)
        with FileLock(private_folder(path.parent) / "credentials.lock"):
            if not path.exists():
                (draft := path.with_suffix(".draft")).touch(0o600)
                with replacing(path, draft) as out:
                    out.write(_generated().model_dump_json().encode())
    try:
        return Credentials.model_validate(json.loads(path.read_bytes()))
    except ValueError:
        remedy = "Stop the project's servers and remove it. New ones are then made."
        raise CoexistError(str(path), "These credentials are damaged.", remedy) from None


def _generated() -> Credentials:
    """The private key signs one token, and is then forgotten."""
    import jwt
    from cryptography.hazmat.primitives.asymmetric import rsa
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    claims = {"sub": USER, "iat": 1, "exp": int(time.time()) + _CENTURY}
    public = key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return Credentials(
        registry=jwt.encode(claims, key, "RS256"),
        registry_public_key=base64.b64encode(public).decode(),
    )
