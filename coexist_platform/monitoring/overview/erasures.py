"""The erasures, as a privacy officer follows them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from coexist_platform.core.receipt import Receipt
from coexist_platform.core.units import count, format_moment
from coexist_platform.erasure.receipt_page import headline, tone
from coexist_platform.ledger.ledger import Ledger


@dataclass(frozen=True)
class ErasureLine:
    receipt: Receipt

    @property
    def is_overdue(self) -> bool:
        return self.receipt.is_pending and datetime.now(UTC) > self.receipt.deadline

    @property
    def state(self) -> str:
        return f"Overdue. {headline(self.receipt)}" if self.is_overdue else headline(self.receipt)

    @property
    def tone(self) -> str:
        return "bad" if self.is_overdue else tone(self.receipt)

    @property
    def deadline(self) -> str:
        deadline, gone = self.receipt.deadline, self.receipt.gone_from_register_at
        kept = "" if gone is None else ", met" if gone <= deadline else ", missed"
        return format_moment(deadline) + kept


def erasure_lines(ledger: Ledger) -> list[ErasureLine]:
    """The pending ones by their deadline, and then the others, newest first."""
    receipts = [erasure.receipt for erasure in reversed(ledger.erasures.all())]
    pending = sorted((r for r in receipts if r.is_pending), key=lambda receipt: receipt.deadline)
    return list(map(ErasureLine, [*pending, *(r for r in receipts if not r.is_pending)]))


def erasures_summary(lines: Sequence[ErasureLine]) -> str:
    if not lines:
        return "Nobody has been erased."
    states = [line.receipt.state for line in lines]
    counts = {
        "overdue": sum(line.is_overdue for line in lines),
        "pending": sum(line.receipt.is_pending and not line.is_overdue for line in lines),
        "gone from the register but not everywhere": states.count("gone"),
        "gone everywhere": states.count("complete"),
        "lifted": states.count("lifted"),
    }
    told = ", ".join(f"{number:,} {state}" for state, number in counts.items() if number)
    return f"{count(len(lines), 'erasure')}: {told}."
