"""Who decided something, when and why."""

from datetime import UTC, datetime

from coexist_platform.core.errors import UsageError
from coexist_platform.core.frozen import Frozen

_LONGEST_TEXT = 500


class Signature(Frozen):
    by: str
    at: datetime
    reason: str = ""


def signed(by: str, reason: str = "") -> Signature:
    if not (isinstance(by, str) and by.strip()):
        raise UsageError("`by`", "The record has to say who decides.", "Pass --by NAME.")
    for text in (by, reason):
        if not text.isprintable() or len(text) > _LONGEST_TEXT:
            remedy = f"Use one line of at most {_LONGEST_TEXT} characters."
            raise UsageError("`by` or `reason`", "It cannot go on the record.", remedy)
    return Signature(by=by.strip(), at=datetime.now(UTC), reason=reason.strip())
