"""Legal holds: a table's own, and those that its rows have with the row that they are part of.

Ingest sees one table at a time. So the suppression list has the key of each held row of an erased
person, in a scope that ends with the hold's last day.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Self

import pyarrow as pa

from coexist_platform.core.arrow import plain_values
from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.errors import UsageError
from coexist_platform.core.values import MICROS_PER_DAY
from coexist_platform.ledger.suppressions import SuppressedKey, SuppressionList
from coexist_platform.privacy.rules import declared_column
from coexist_platform.project.clock import trusted_now
from coexist_platform.project.personal_data import LegalHold
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec

_TICKS_IN_DAY = {"date": 1, "timestamp_ns": 1000 * MICROS_PER_DAY}
_TICKS_IN_DAY |= dict.fromkeys(("timestamp", "timestamp_ntz"), MICROS_PER_DAY)
_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Hold:
    declared: LegalHold
    column: Column
    today: date

    @classmethod
    def of(cls, project: Project, spec: TableSpec, checkpoint: Checkpoint) -> Self | None:
        if spec.legal_hold is None:
            return None
        column = declared_column(spec, checkpoint, spec.legal_hold.column)
        if column.type.kind not in _TICKS_IN_DAY:
            cause = f"`legal_hold` runs from `{column.name}`, which is {column.type}."
            raise UsageError(spec.file, cause, "Name a date or a timestamp.")
        return cls(spec.legal_hold, column, trusted_now(project).date())

    def last_days(self, rows: pa.Table, numbers: Sequence[int]) -> dict[int, date | None]:
        """Each row's last day under legal hold. None if that has passed or there is no date."""
        name, type_, held = self.column.name, self.column.type, dict.fromkeys(numbers)
        if numbers and name in rows.column_names:
            ticks = plain_values(rows[name].take(numbers), type_)
            for number, tick in zip(numbers, ticks, strict=True):
                if tick is not None:
                    last = self.declared.last_day(_day(tick // _TICKS_IN_DAY[type_.kind]))
                    held[number] = last if last >= self.today else None
        return held


def hold_prefix(key_scope: str) -> str:
    return f"held:{key_scope}:"


def listed_holds(
    listed: SuppressionList, key_scope: str, keys: pa.ChunkedArray, whose: Sequence[Iterable[int]]
) -> Iterator[tuple[int, date, SuppressedKey]]:
    """For each of the keys that is held: its position, the hold's last day, and the entry.

    `whose` has each key's erasures, so that it is hashed only for the days of their holds.
    """
    prefix, places = hold_prefix(key_scope), defaultdict(set)
    for n, erasure in ((n, erasure) for n, its in enumerate(whose) for erasure in its):
        places[erasure].add(n)
    for scope in [scope for scope in listed.scopes if scope.startswith(prefix)]:
        asked = [n for erasure in listed.scopes[scope] for n in places.get(erasure, ())]
        for n, erasures in listed.find(scope, keys.take(asked)).items() if asked else ():
            last, text = date.fromisoformat(scope.removeprefix(prefix)), str(keys[asked[n]].as_py())
            yield from ((asked[n], last, SuppressedKey(scope, text, e)) for e in erasures)


def holders(project: Project, spec: TableSpec, subject: str | None = None) -> list[TableSpec]:
    """The tables whose `legal_hold` can hold this one's rows, the nearest first."""
    found = [spec] if spec.legal_hold else []
    for rule in (rule for rule in spec.personal_data if subject in (None, rule.subject)):
        if rule.held_with_parent and (parent := project.tables.get(rule.through or "")):
            found += holders(project, parent, rule.subject)
    return list({holder.name: holder for holder in found}.values())


def _day(since_1970: int) -> date:
    first, last = ((end - _EPOCH).days for end in (date.min, date.max))
    return _EPOCH + timedelta(min(max(since_1970, first), last))
