"""Where alerts go."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from coexist_platform.core.frozen import Frozen
from coexist_platform.core.names import Names


def _webhook(url: SecretStr) -> SecretStr:
    if not re.fullmatch(r"https?://[^\s/]+(/\S*)?", url.get_secret_value()):
        raise ValueError("Write the whole address, as `https://...`.")
    return url


def _address(address: str) -> str:
    if not re.fullmatch(r"[^\s@,;<>]+@[^\s@,;<>]+", address):
        raise ValueError("Write one plain address, such as `data@example.com`.")
    return address


def _addresses(addresses: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(_address, addresses or ("",)))


Webhook = Annotated[SecretStr, AfterValidator(_webhook)]


class Email(Frozen):
    host: str
    port: Annotated[int, Field(ge=1, le=65_535)] | None = None
    security: Literal["starttls", "tls", "none"] = "starttls"
    ca_file: str | None = None
    username: str | None = None
    password: SecretStr = SecretStr("")
    sender: Annotated[str, AfterValidator(_address)] = Field(alias="from")
    to: Annotated[Names, AfterValidator(_addresses)]

    @model_validator(mode="after")
    def _password_stays_secret(self) -> Self:
        if self.username and self.security == "none":
            raise ValueError("The password would be sent in the clear. Use `security: starttls`.")
        return self


class Channel(Frozen):
    slack: Webhook | None = None
    teams: Webhook | None = None
    webhook: Webhook | None = None
    email: Email | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError("Give a channel one of `slack`, `teams`, `webhook` and `email`.")
        return self
