from dataclasses import dataclass, field
from typing import Self

from coexist_platform.ledger.alerts import Caveat

Figures = dict[str, int | float]


@dataclass(frozen=True)
class Verdict:
    passed: bool
    message: str
    figures: Figures = field(default_factory=dict)
    caveat: Caveat | None = None

    @classmethod
    def unchecked(cls, why: str) -> Self:
        """It raises no alert, and must not look as if it had passed."""
        return cls(True, f"Not checked. {why}", caveat="unchecked")
