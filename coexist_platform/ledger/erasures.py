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
from coexist_platform.ledger.suppressions import Digested, SuppressedKey, add_digests, digested


@dataclass(frozen=True)
class Erasure:
    receipt: Receipt
    """The latest."""
    due_at: float | None
    is_urgent: bool
    """Its files are to be deleted at once, without waiting for scheduled maintenance."""
    writes_suppressed: int

    @property
    def id(self) -> int:
        return self.receipt.erasure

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

    def all(self) -> list[Erasure]:
        latest = erasures.join(receipts, receipts.c.number == erasures.c.receipt)
        query = sa.select(erasures, receipts.c.document).select_from(latest)
        with self._database.transaction() as connection:
            rows = connection.execute(query.order_by(erasures.c.id)).all()
        return [
            Erasure(read_receipt(row.document), row.due_at, row.is_urgent, row.writes_suppressed)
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
            for receipt in requests:
                self._append(connection, receipt)
            for number in urgent:
                connection.execute(erasures.update().filter_by(id=number).values(is_urgent=True))
            add_digests(connection, digested(self.key, entries))

    def adopt(self, chain: Sequence[Mapping[str, Any]], entries: Iterable[Digested]) -> None:
        """Imports the receipts and suppressions that another copy of this ledger has added."""
        theirs = [json.dumps(document) for document in chain]
        with self._database.transaction() as connection:
            ours = list(connection.scalars(sa.select(receipts.c.document).order_by("number")))
            if list(map(json.loads, ours)) == chain[: len(ours)]:
                for text in theirs[len(ours) :]:
                    self._store(connection, read_receipt(text), text)
            else:
                known = set(connection.scalars(sa.select(erasures.c.id)))
                latest = {receipt.erasure: receipt for receipt in map(read_receipt, theirs)}
                for number in sorted(latest.keys() - known):
                    self._append(connection, latest[number].but(event="imported"))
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
            return [self._append(connection, draft) for draft in drafts]

    def chain(self) -> list[str]:
        """Every receipt, as it is stored."""
        with self._database.transaction() as connection:
            self.key.require(set(connection.scalars(sa.select(erasures.c.key_check))))
            return list(connection.scalars(sa.select(receipts.c.document).order_by("number")))

    def update(self, numbers: Iterable[int], **changes: float | bool | None) -> None:
        with self._database.transaction() as connection:
            for number in numbers:
                connection.execute(erasures.update().filter_by(id=number).values(changes))

    def schedule(self, due_at: Mapping[int, float | None], unless_since: float) -> None:
        """An erasure that fell due again while it was being worked on stays due."""
        is_new = erasures.c.due_at.between(unless_since, time.time())
        with self._database.transaction() as connection:
            for number, at in due_at.items():
                its = erasures.update().filter_by(id=number)
                connection.execute(
                    its.where(erasures.c.due_at.is_(None) | ~is_new).values(due_at=at)
                )

    def count_suppressed(self, writes: Mapping[int, int]) -> None:
        with self._database.transaction() as connection:
            for number, count in writes.items():
                total = erasures.c.writes_suppressed + count
                its = erasures.update().filter_by(id=number)
                connection.execute(its.values(writes_suppressed=total))

    def note_files(self, numbers: Collection[int], found: Collection[HoldingFile]) -> None:
        """Replaces the files that these erasures wait for. Earlier ones stay on record."""
        with self._database.transaction() as connection:
            for number in numbers:
                its = erasure_files.update().filter_by(erasure=number)
                connection.execute(its.values(is_awaited=False))
            for file in found:
                row = {"erasure": file.erasure, "table_name": file.table, "path": file.path}
                connection.execute(erasure_files.delete().filter_by(**row))
                connection.execute(erasure_files.insert().values(is_awaited=True, **row))

    def files(self, **wanted: Any) -> list[HoldingFile]:
        with self._database.transaction() as connection:
            rows = connection.execute(erasure_files.select().filter_by(**wanted))
            return [HoldingFile(row.erasure, row.table_name, row.path) for row in rows]

    def _append(self, connection: sa.Connection, draft: Receipt) -> Receipt:
        last = connection.execute(receipts.select().order_by(sa.desc("number")).limit(1)).first()
        receipt = draft.but(
            format=RECEIPT_FORMAT,
            number=last.number + 1 if last else 1,
            previous=read_receipt(last.document).seal if last else "",
            issued_at=datetime.now(UTC),
        )
        receipt = receipt.but(seal=seal_of(receipt.model_dump(mode="json"), self.key))
        self._store(connection, receipt, receipt.model_dump_json())
        return receipt

    def _store(self, connection: sa.Connection, receipt: Receipt, text: str) -> None:
        """Stores a receipt. The first creates its erasure; a lifting one deletes the hashes."""
        link = {"number": receipt.number, "erasure": receipt.erasure, "document": text}
        connection.execute(receipts.insert().values(link))
        its = erasures.update().filter_by(id=receipt.erasure)
        if not connection.execute(its.values(receipt=receipt.number)).rowcount:
            first = erasures.insert().values(
                id=receipt.erasure,
                subject=receipt.subject,
                key_check=self.key.check,
                receipt=receipt.number,
                due_at=time.time(),
                is_urgent=False,
                writes_suppressed=receipt.writes_suppressed,
            )
            connection.execute(first)
        for table in (suppressions, erasure_files) if receipt.lifted else ():
            connection.execute(table.delete().filter_by(erasure=receipt.erasure))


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
