"""Settings for HTTP servers and for storage."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from coexist_platform.core.frozen import Frozen

_BUCKET_PATH = r"(?a)s3a?://[a-z0-9][a-z0-9.-]+(/\w[\w.=-]*)*/?"
# A password with a slash in it can pass for a port and a path.
HOLDS_PASSWORD = re.compile(r"(?i)^[\w+]+://[^/@]*:[^@]*@|(pass(wd|word)?|pwd|secret|token)=")


def not_blank(written: object) -> object:
    """YAML reads `#text` as a comment and `&text` as an anchor, and either leaves no value."""
    if written is None:
        raise ValueError("It has no value. Quote one that starts with `#` or `&`, or leave it out.")
    return written


def _http_url(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", url) or HOLDS_PASSWORD.search(url):
        raise ValueError("Write `http(s)://host:port`, with credentials in their own keys.")
    return url.rstrip("/")


def _storage_path(path: str) -> str:
    if "://" in path and not re.fullmatch(_BUCKET_PATH, path):
        raise ValueError(
            "Give a folder, or `s3://bucket/prefix` in ASCII letters, digits and `._=-`."
        )
    return path


Secret = Annotated[SecretStr | None, BeforeValidator(not_blank)]
HttpUrl = Annotated[str, AfterValidator(_http_url)]


def _header_value(value: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]([ -~]*[!-~])?", value.get_secret_value()):
        raise ValueError("A header's value is one line of ASCII, with no space at either end.")
    return value


class OAuthSettings(Frozen):
    """OAuth's client credentials grant."""

    token_url: HttpUrl
    client_id: str
    client_secret: Annotated[SecretStr, BeforeValidator(not_blank)]
    scope: str | None = None


class HttpSettings(Frozen):
    url: HttpUrl
    username: str | None = None
    password: Secret = None
    token: Secret = None
    oauth: OAuthSettings | None = None
    headers: dict[
        Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")],
        Annotated[SecretStr, AfterValidator(_header_value)],
    ] = Field(default_factory=dict)
    ca_file: str | None = None
    certificate_file: str | None = None
    key_file: str | None = None

    @model_validator(mode="after")
    def _one_login(self) -> Self:
        if self.oauth and (self.username or self.token):
            raise ValueError("With `oauth`, leave out `username`, `password` and `token`.")
        return self


class StorageSettings(Frozen):
    path: Annotated[str, AfterValidator(_storage_path)] = ".coexist"
    endpoint: HttpUrl | None = None
    """For a store that is not Amazon's."""
    region: str = "us-east-1"
    access_key: str | None = Field(default=None, repr=False)
    """Without it, credentials are found as AWS's own tools find them."""
    secret_key: Secret = None
    old_versions: Literal["report", "remove"] = "report"
    """What an erasure does with the old object versions in a versioned bucket."""
    group: str | None = None
    """The Unix group that may read the tables. By default only their owner may."""

    @property
    def is_bucket(self) -> bool:
        return "://" in self.path

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if bool(self.access_key) != bool(self.secret_key):
            raise ValueError("Give both `access_key` and `secret_key`, or neither.")
        if (self.endpoint or self.access_key) and not self.is_bucket:
            raise ValueError("These are a bucket's settings. Write `path: s3://bucket/prefix`.")
        return self
