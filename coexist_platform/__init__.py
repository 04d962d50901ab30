"""Keeps Apache Hudi tables true to an old ERP and to the modules that replace it.

The names here are the public interface. Every module under this package is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coexist_platform.model.errors import CoexistError
    from coexist_platform.reading.register import Register, Table

__all__ = ["CoexistError", "Register", "Table"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `coexist --help` does not wait for Arrow.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "model.errors" if name == "CoexistError" else "reading.register"
    return getattr(import_module(f"{__name__}.{module}"), name)
