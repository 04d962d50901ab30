"""Who decided something, when and why."""

from datetime import UTC, datetime
from typing import Any

from pydantic import Field

from coexist_platform.core.errors import UsageError
from coexist_platform.core.frozen import Frozen
from coexist_platform.core.units import format_moment

ANY_OWN_KEY = ""
_LONGEST_TEXT = 500


class Signature(Frozen):
    by: str
    at: datetime
    reason: str = ""

    @property
    def attribution(self) -> str:
        """To follow a verb: "by Kari on 2026-03-02 08:15 UTC: month end"."""
        why = f": {self.reason.rstrip('.')}" if self.reason else ""
        return f"by {self.by} on {format_moment(self.at)}{why}"


class Signer(Signature):
    """One who is deciding now."""

    key: str | None = Field(default=None, exclude=True)
    """Their SSH key, or `ANY_OWN_KEY`. None where nobody is at a terminal, as in a Dagster job."""

    @property
    def facts(self) -> dict[str, Any]:
        """What goes on the record."""
        return self.model_dump()


def signed(by: str, reason: str = "", key: str | None = None) -> Signer:
    if not (isinstance(by, str) and by.strip()):
        raise UsageError("`by`", "The record has to say who decides.", "Pass --by NAME.")
    for text in (by, reason):
        if not text.isprintable() or len(text) > _LONGEST_TEXT:
            remedy = f"Use one line of at most {_LONGEST_TEXT} characters."
            raise UsageError("`by` or `reason`", "It cannot go on the record.", remedy)
    return Signer(by=by.strip(), at=datetime.now(UTC), reason=reason.strip(), key=key)
