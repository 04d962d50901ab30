"""Stores each erasure's receipts, when it is next due, and the files where it found data."""

import json
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from coexist_platform.core.errors import CoexistError, Outage, later_release
from coexist_platform.core.receipt import RECEIPT_FORMAT, Receipt
from coexist_platform.ledger.database import Database
from coexist_platform.ledger.erasure_key import ErasureKey
from coexist_platform.ledger.schema import erasure_files, erasures, receipts, suppressions
from coexist_platform.ledger.suppressions import (
    Digested,
    SuppressedKey,
    add_digests,
    digested,
    literals,
)


@dataclass(frozen=True)
class Erasure:
    receipt: Receipt
    """The latest."""
    scheduled_at: float | None
    woken_at: float | None
    """When ingest met something of the person's that may need a run."""
    is_urgent: bool
    """Its files are to be deleted at once, without waiting for scheduled maintenance."""
    writes_suppressed: int

    @property
    def id(self) -> int:
        return self.receipt.erasure

    @property
    def due_at(self) -> float | None:
        return min(
            (at for at in (self.scheduled_at, self.woken_at) if at is not None), default=None
        )

    def facts(self) -> dict[str, Any]:
        """One row of the erasure list, with the current count of suppressed writes."""
        times = {"deadline", "hidden_at", "gone_from_register_at", "gone_everywhere_at"}
        names = {"erasure", "subject", "state", "requested", *times}
        facts = self.receipt.model_dump(mode="json", include=names)
        return facts | {"writes_suppressed": self.writes_suppressed}


class HoldingFile(NamedTuple):
    """One of Hudi's files in which a person was found."""

    erasure: int
    table: str
    path: str
    """Within the table's folder."""


class Erasures:
    def __init__(self, database: Database, key: ErasureKey) -> None:
        self.key = key
        self._database = database

    def last_id(self) -> int:
        with self._database.transaction() as connection:
            return connection.scalar(sa.select(sa.func.max(erasures.c.id))) or 0

    def last_receipt(self) -> int:
        with self._database.transaction() as connection:
            return connection.scalar(sa.select(sa.func.max(receipts.c.number))) or 0

    def all(self) -> list[Erasure]:
        latest = erasures.join(receipts, receipts.c.number == erasures.c.receipt)
        query = sa.select(erasures, receipts.c.document).select_from(latest)
        with self._database.transaction() as connection:
            rows = connection.execute(query.order_by(erasures.c.id)).all()
        return [
            Erasure(
                read_receipt(row.document),
                row.due_at,
                row.woken_at,
                row.is_urgent,
                row.writes_suppressed,
            )
            for row in rows
        ]

    def open(
        self, requests: Sequence[Receipt], entries: Iterable[SuppressedKey], urgent: Iterable[int]
    ) -> None:
        """Records requests. Ingest then suppresses these people, and any run can finish."""
        with self._database.transaction() as connection:
            if not (checks := set(connection.scalars(sa.select(erasures.c.key_check)))):
                self.key.make()
            self.key.require(checks)
            self._append(connection, requests)
            connection.execute(erasures.update().where(_among(urgent)).values(is_urgent=True))
            add_digests(connection, digested(self.key, entries))

    def adopt(self, chain: Sequence[Mapping[str, Any]], entries: Iterable[Digested]) -> None:
        """Imports the receipts and suppressions that another copy of this ledger has added."""
        theirs = [json.dumps(document) for document in chain]
        with self._database.transaction() as connection:
            ours = list(connection.scalars(sa.select(receipts.c.document).order_by("number")))
            if list(map(json.loads, ours)) == chain[: len(ours)]:
                self._store(connection, [(read_receipt(t), t) for t in theirs[len(ours) :]])
            else:
                known = set(connection.scalars(sa.select(erasures.c.id)))
                latest = {receipt.erasure: receipt for receipt in map(read_receipt, theirs)}
                new = sorted(latest.keys() - known)
                self._append(connection, [latest[number].but(event="imported") for number in new])
            stored = map(read_receipt, connection.scalars(sa.select(receipts.c.document)))
            lifted = {receipt.erasure for receipt in stored if receipt.lifted}
            add_digests(connection, {entry for entry in entries if entry[0] not in lifted})

    def issue(self, drafts: Sequence[Receipt]) -> list[Receipt]:
        """Add to the chain. Each draft must have been made from its erasure's latest receipt."""
        with self._database.transaction() as connection:
            rows = connection.execute(erasures.select()).all()
            self.key.require({row.key_check for row in rows})
            latest = {row.id: row.receipt for row in rows}
            # A run that has lost its lock would otherwise undo a lifting or an attestation.
            for draft in (draft for draft in drafts if draft.number != latest[draft.erasure]):
                cause = "Another run has issued a receipt for it meanwhile."
                raise Outage(f"Erasure {draft.erasure}", cause, "Try again.")
            return self._append(connection, drafts)

    def chain(self) -> list[str]:
        """Every receipt, as it is stored."""
        with self._database.transaction() as connection:
            self.key.require(set(connection.scalars(sa.select(erasures.c.key_check))))
            return list(connection.scalars(sa.select(receipts.c.document).order_by("number")))

    def update(self, numbers: Iterable[int], **changes: float | bool | None) -> None:
        with self._database.transaction() as connection:
            connection.execute(erasures.update().where(_among(numbers)).values(changes))

    def schedule(self, due_at: Mapping[int, float | None]) -> None:
        with self._database.transaction() as connection:
            for number, at in due_at.items():
                connection.execute(erasures.update().filter_by(id=number).values(due_at=at))

    def mark_seen_to(self, as_read: Iterable[Erasure]) -> None:
        """An erasure that has been woken again since it was read stays woken."""
        with self._database.transaction() as connection:
            for one in (one for one in as_read if one.woken_at is not None):
                its = erasures.update().filter_by(id=one.id, woken_at=one.woken_at)
                connection.execute(its.values(woken_at=None))

    def count_suppressed(self, writes: Mapping[int, int]) -> None:
        with self._database.transaction() as connection:
            for number, count in writes.items():
                total = erasures.c.writes_suppressed + count
                its = erasures.update().filter_by(id=number)
                connection.execute(its.values(writes_suppressed=total))

    def note_files(self, numbers: Collection[int], found: Collection[HoldingFile]) -> None:
        """Replaces the files that these erasures wait for. Earlier ones stay on record."""
        with self._database.transaction() as connection:
            theirs = erasure_files.c.erasure.in_(literals(numbers))
            earlier = connection.execute(erasure_files.select().where(theirs))
            files = {HoldingFile(r.erasure, r.table_name, r.path): False for r in earlier}
            rows = [
                {"erasure": n, "table_name": table, "path": path, "is_awaited": is_awaited}
                for (n, table, path), is_awaited in (files | dict.fromkeys(found, True)).items()
            ]
            connection.execute(erasure_files.delete().where(theirs))
            if rows:
                connection.execute(erasure_files.insert(), rows)

    def files(self, **wanted: Any) -> list[HoldingFile]:
        with self._database.transaction() as connection:
            rows = connection.execute(erasure_files.select().filter_by(**wanted))
            return [HoldingFile(row.erasure, row.table_name, row.path) for row in rows]

    def _append(self, connection: sa.Connection, drafts: Sequence[Receipt]) -> list[Receipt]:
        last = connection.execute(receipts.select().order_by(sa.desc("number")).limit(1)).first()
        number, seal = (last.number, read_receipt(last.document).seal) if last else (0, "")
        chained: list[Receipt] = []
        for draft in drafts:
            link = {"number": number + len(chained) + 1, "previous": seal}
            receipt = draft.but(format=RECEIPT_FORMAT, issued_at=datetime.now(UTC), **link)
            seal = seal_of(receipt.model_dump(mode="json"), self.key)
            chained.append(receipt.but(seal=seal))
        self._store(connection, [(receipt, receipt.model_dump_json()) for receipt in chained])
        return chained

    def _store(self, connection: sa.Connection, chained: Sequence[tuple[Receipt, str]]) -> None:
        """An erasure's first receipt creates it, and one that lifts it deletes its hashes."""
        if not chained:
            return
        links = [{"number": r.number, "erasure": r.erasure, "document": t} for r, t in chained]
        connection.execute(receipts.insert(), links)
        latest, known = (
            {r.erasure: r for r, _ in chained},
            set(connection.scalars(sa.select(erasures.c.id))),
        )
        start = {
            "key_check": self.key.check,
            "due_at": time.time(),
            "is_urgent": False,
            "receipt": 0,
        }
        if new := [
            start | {"id": n, "subject": r.subject, "writes_suppressed": r.writes_suppressed}
            for n, r in latest.items()
            if n not in known
        ]:
            connection.execute(erasures.insert(), new)
        its = erasures.update().where(erasures.c.id == sa.bindparam("erasure"))
        connection.execute(its, [{"erasure": n, "receipt": r.number} for n, r in latest.items()])
        lifted = literals([receipt.erasure for receipt in latest.values() if receipt.lifted])
        for table in (suppressions, erasure_files):
            connection.execute(table.delete().where(table.c.erasure.in_(lifted)))


def _among(numbers: Iterable[int]) -> sa.ColumnElement[bool]:
    return erasures.c.id.in_(literals(list(numbers)))


def seal_of(document: Mapping[str, Any], key: ErasureKey) -> str:
    """Seals the raw JSON, so that fields added by a later release leave old seals valid."""
    sealed = {name: value for name, value in document.items() if name != "seal"}
    return key.seal(json.dumps(sealed, sort_keys=True, separators=(",", ":")))


@lru_cache(maxsize=4096)
def read_receipt(text: str) -> Receipt:
    try:
        if (format_ := json.loads(text)["format"]) <= RECEIPT_FORMAT:
            return Receipt.model_validate_json(text)
    except (LookupError, TypeError, ValueError):
        remedy = "Restore the ledger from a backup."
        raise CoexistError("The ledger", "One of its receipts is damaged.", remedy) from None
    raise later_release("The ledger", "one of its receipts", format_)
