"""Kafka Connect's REST interface."""

import re
from collections.abc import Mapping
from typing import Any

from coexist_platform.core.errors import CoexistError, Outage
from coexist_platform.io.http import request
from coexist_platform.io.settings import HttpSettings
from coexist_platform.project.settings import SourceSettings

_WHAT = "Kafka Connect"
_SECRET = re.compile(r"(?i)password|secret|jaas|token|authorization|credential|user\.info|\.key$")


class Connector:
    def __init__(self, server: HttpSettings, name: str) -> None:
        self.name = name
        self._server = server

    @classmethod
    def of(cls, source_name: str, source: SourceSettings) -> "Connector | None":
        if source.connect is None:
            return None
        return cls(source.connect, source.connector.name or re.sub(r"[^\w.-]", "_", source_name))

    def exists(self) -> bool:
        return request(self._server, _WHAT, f"/connectors/{self.name}").status_code != 404

    def settings(self) -> dict[str, str]:
        return dict(self._get("config"))

    def failure(self) -> str | None:
        """Why it is not running. Its stack trace is left out, since that can quote a row."""
        status = self._get("status")
        for part in (status["connector"], *(status["tasks"] or [{"state": "WITHOUT TASKS"}])):
            if part["state"] != "RUNNING":
                names = re.findall(r"\b[A-Z]\w*Exception\b", part.get("trace") or "")
                return str(part["state"]).lower() + (f" ({names[-1]})" if names else "")
        return None

    def configure(self, settings: Mapping[str, str]) -> None:
        path = f"/connectors/{self.name}/config"
        response = request(self._server, _WHAT, path, "PUT", dict(settings))
        if not response.is_success:
            message = response.json().get("message", "").partition("You can also find")[0]
            for name, value in settings.items():
                if value and _SECRET.search(name):
                    message = message.replace(value, "***")
            cause = f"Kafka Connect refuses it: {' '.join(message.split())[:400].rstrip('.')}."
            raise CoexistError(f"Connector {self.name}", cause, "Correct its `settings`.")

    def restart_what_failed(self) -> None:
        path = f"/connectors/{self.name}/restart?includeTasks=true&onlyFailed=true"
        request(self._server, _WHAT, path, "POST")

    def remove(self) -> None:
        request(self._server, _WHAT, f"/connectors/{self.name}", "DELETE")

    def _get(self, part: str) -> Any:
        response = request(self._server, _WHAT, f"/connectors/{self.name}/{part}")
        if not response.is_success or "json" not in response.headers.get("content-type", ""):
            cause = f"It has no connector `{self.name}`."
            remedy = "Set `connector: {name: ...}` under the source in resources/."
            raise Outage(f"{_WHAT} at {self._server.url}", cause, remedy)
        return response.json()
