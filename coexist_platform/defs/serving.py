"""Runs `dagster dev` with token authentication (`UiGuard`) and the register's pages.

Dagster has no setting for middleware, and a proxy would leave its own port open. So two of its
calls are patched. If a Dagster release defeats the patch, startup finds the UI open and stops it.
"""

import os
import sys
from importlib import import_module
from typing import Any

from coexist_platform.embedded.ui_guard import TOKEN_VARIABLE, UiGuard

_WEBSERVER = "dagster_webserver"


def _run_dev() -> None:
    dev: Any = import_module("dagster._cli.dev")
    launch = dev.open_ipc_subprocess

    def launch_guarded(command: list[str], **options: Any) -> Any:
        if command[1:3] == ["-m", _WEBSERVER]:
            command = [*command[:2], __spec__.name, *command[2:]]
        return launch(command, **options)

    dev.open_ipc_subprocess = launch_guarded
    import_module("dagster._cli").main()


def _run_webserver() -> None:
    from coexist_platform.defs.pages import with_pages
    from coexist_platform.embedded.dagster import PROJECT_VARIABLE

    uvicorn: Any = import_module("uvicorn")
    serve, token = uvicorn.run, os.environ[TOKEN_VARIABLE]

    def serve_guarded(app: Any, **options: Any) -> None:
        app = with_pages(app, os.environ[PROJECT_VARIABLE])
        # The access log would have the token in it.
        serve(UiGuard(app, token, options["port"]), **options, access_log=False)

    uvicorn.run = serve_guarded
    import_module(f"{_WEBSERVER}.cli").main()


if __name__ == "__main__":
    if sys.argv[1] == _WEBSERVER:
        del sys.argv[1]
        _run_webserver()
    else:
        _run_dev()
