"""The product's own results, as JSON."""

import dataclasses
from datetime import datetime

from coexist_platform.core.errors import CoexistError


def as_json(value: object) -> object:
    """For what the json module cannot write by itself."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, CoexistError):
        return {"place": value.place, "cause": value.cause, "remedy": value.remedy}
    if isinstance(value, datetime):
        return value.isoformat()
    raise TypeError(type(value))
