"""Lists the places outside a person's own rows where they may remain: topics, sources, backups."""

from collections.abc import Sequence
from datetime import UTC, datetime

from coexist_platform.core.receipt import MENTIONS, Copy, Receipt
from coexist_platform.core.units import count
from coexist_platform.erasure.downstream import CONSUMER, Downstream
from coexist_platform.erasure.subjects import concerns
from coexist_platform.project.settings import Settings
from coexist_platform.project.table_spec import TableSpec


def topic_copy(stream: TableSpec) -> str:
    return f"kafka:{stream.source.topic}"


def with_listed_copies(
    settings: Settings, specs: Sequence[TableSpec], downstream: Downstream, receipt: Receipt
) -> Receipt:
    """Those already on the receipt keep their status, unless a consumer has now confirmed."""
    streams = [stream for spec in specs if concerns(receipt, spec) for stream in spec.streams]
    details = {
        topic_copy(stream): "It has not been searched yet."
        for stream in streams
        if stream.source.topic
    }
    details |= {f"source:{stream.source_name}": "Erase the person there." for stream in streams}
    details["backups"] = "Let those of the register, its ledger and its event files expire."
    if settings.spark.remote:
        details["spark"] = "Its shuffle files can hold rows until it removes them or restarts."
    if settings.ledger.database:
        details["ledger"] = "Its write-ahead log can hold dead letters until it is recycled."
    if receipt.is_pending:
        readers = (name for table in receipt.tables for name in downstream.readers(table))
        told = "It may have kept what it read. The feed tells it with a change marked `erased`."
        details |= {CONSUMER + name: told for name in sorted(readers)}
    copies = {name: Copy(status="outstanding", detail=text) for name, text in details.items()}
    receipt = receipt.but(copies=copies | receipt.copies)
    detail = "Its Dagster step has read the erasure's changes, and succeeded."
    confirmed = Copy(status="verified", detail=detail, at=datetime.now(UTC))
    return receipt.but(
        copies=receipt.copies | dict.fromkeys(downstream.confirming(receipt), confirmed)
    )


def with_mentions(receipt: Receipt, left_before: int) -> Receipt:
    """An attestation stands until more mentions are found."""
    was, left = receipt.copies.get(MENTIONS), receipt.mentions_left
    unread = receipt.mention_search.unread if receipt.mention_search else ()
    if left:
        detail = f"Other rows have {count(left, 'mention')}. Erase the person again with `redact`."
    else:
        detail = f"These tables could not be searched for mentions: {', '.join(unread)}."
    copy = Copy(status="outstanding", detail=detail)
    if not (left or unread):
        copy = Copy(status="verified", detail="None of those that were found is left.")
    if (was is None and not (left or unread)) or (was and was.attested and left <= left_before):
        return receipt
    return receipt.but(copies=receipt.copies | {MENTIONS: copy})
