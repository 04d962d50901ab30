"""Keeps Apache Hudi tables true to an old ERP and to the modules that replace it.

The names here are the public interface. Every module under this package is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coexist_platform.core.errors import CoexistError, HistoryUnavailable, Outage, UsageError
    from coexist_platform.defs.component import RegisterComponent
    from coexist_platform.defs.resources import StorageResource
    from coexist_platform.migration.write_back.change import WriteBackChange
    from coexist_platform.read.results import Changes, Version
    from coexist_platform.read.table import Table
    from coexist_platform.register import Register

__all__ = [
    "Changes",
    "CoexistError",
    "HistoryUnavailable",
    "Outage",
    "Register",
    "RegisterComponent",
    "StorageResource",
    "Table",
    "UsageError",
    "Version",
    "WriteBackChange",
]

_MODULES = {
    "Changes": "read.results",
    "CoexistError": "core.errors",
    "HistoryUnavailable": "core.errors",
    "Outage": "core.errors",
    "Register": "register",
    "RegisterComponent": "defs.component",
    "StorageResource": "defs.resources",
    "Table": "read.table",
    "UsageError": "core.errors",
    "Version": "read.results",
    "WriteBackChange": "migration.write_back.change",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `coexist --help` does not wait for Arrow.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    """`dg` finds the component this way."""
    return [*globals(), *__all__]
