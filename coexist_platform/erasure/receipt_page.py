"""Renders a receipt as an HTML page, and as lines for a terminal."""

from collections.abc import Callable, Iterator
from typing import Any

from coexist_platform.core.receipt import MENTIONS, OLD_VERSIONS, PlaceKind, Receipt, TableAccount
from coexist_platform.core.units import count
from coexist_platform.io.pages import render

PLACES: dict[PlaceKind, str] = {
    "base_files": "base files",
    "footers": "footers",
    "log_blocks": "log files",
    "delete_blocks": "delete blocks",
    "change_files": "Hudi's change files",
    "journal": "journal",
    "history": "history",
    "metadata_table": "metadata table and indexes",
    "leftovers": "leftovers of failed writes and rebuilds",
    "views": "Iceberg and Delta metadata",
    "timeline": "timeline",
    "ledger": "ledger",
    "spark_scratch": "Spark's shuffle files",
    "exports": "exports",
    "other": "other files",
}
_HEADLINES = {
    "requested": "Requested, and not yet hidden",
    "hidden": "Hidden from every read, and still in files",
    "found_again": "Found again, after having been gone",
    "complete": "Gone everywhere",
    "lifted": "Lifted: the person's rows may come back",
}
_COPIES = {
    "kafka": "The Kafka topic {}",
    "source": "The source system {}",
    "consumer": "The reader {}",
    "backups": "Backups",
    "spark": "The Spark cluster's working files",
    "ledger": "The ledger's database",
    OLD_VERSIONS: "Old versions of files in the bucket",
    MENTIONS: "Mentions in other people's rows",
}
_STATUSES = {"outstanding": "Not yet cleared", "attested": "Vouched for", "verified": "Checked"}


def headline(receipt: Receipt) -> str:
    if receipt.state == "gone":
        return _what_is_left(receipt)
    last = receipt.last_search
    if receipt.state == "hidden" and last and not last.found:
        why = "and not yet proved gone" if last.doubts else "with keys left for readers of the feed"
        return f"Hidden, {why}"
    return _HEADLINES[receipt.state]


def tone(receipt: Receipt) -> str:
    """Only an erasure with nothing left anywhere looks good."""
    return {"complete": "good", "found_again": "bad"}.get(receipt.state, "open")


def _what_is_left(receipt: Receipt) -> str:
    kept = []
    if held := sum(hold.rows for hold in receipt.holds.values()):
        kept.append(f"{count(held, 'row')} under legal hold")
    if MENTIONS in receipt.outstanding and receipt.mentions_left:
        kept.append(count(receipt.mentions_left, "mention"))
    told = "Gone from the register" + (f", apart from {' and '.join(kept)}" if kept else "")
    if left := len(receipt.outstanding):
        copies = f"{left} of {len(receipt.copies)} other copies {'is' if left == 1 else 'are'}"
        return f"{told}. Not gone everywhere: {copies} not yet cleared"
    return told


def _copy_name(name: str) -> str:
    kind, _, which = name.partition(":")
    return _COPIES[kind].format(which) if kind in _COPIES else name


def table_lines(account: TableAccount, mood: str = "") -> Iterator[str]:
    if account.rows_deleted:
        yield f"{count(account.rows_deleted, 'row')} {mood}deleted"
    if account.rows_blanked:
        columns = ", ".join(account.blanked_columns)
        yield f"{count(account.rows_blanked, 'row')} {mood}blanked ({columns})"
    if held := account.held:
        first = f"the first through {held.first_until} and the last " * (
            held.first_until != held.last_until
        )
        yield f"{count(held.rows, 'row')} held, {first}through {held.last_until}: {held.basis}"
    for column, mentions in account.mentions.items():
        if mentions.redacted:
            yield f"{count(mentions.redacted, 'mention')} in {column} {mood}redacted"
        if mentions.outstanding:
            yield f"{count(mentions.outstanding, 'mention')} in {column} outstanding"
    if keys := account.keys_awaiting_consumers:
        yield f"{count(keys, 'key')} kept until every consumer has read the delete"
    if numbers := account.numbers_kept_for_consumers:
        yield f"{count(numbers, 'row number')} left in the change feed, with no other value"
    if account.files_left:
        yield f"still in {count(account.files_left, 'file')}"


def planned_lines(facts: dict[str, Any], table: dict[str, Any]) -> str:
    """What a plan would do in one of its tables."""
    account = TableAccount(**{n: table[n] for n in TableAccount.model_fields if n in table})
    lines = list(table_lines(account, "to be "))
    if any(mention["table"] == table["table"] for mention in facts["mentions"]):
        lines.append("mentions")
    return "; ".join(lines) or "only earlier versions of rows"


def receipt_page(receipt: Receipt, reword: Callable[[str], str] = str, links: object = None) -> str:
    """`reword` fits a remedy to where the page is read."""
    return render(
        "erasure/receipt.html",
        receipt=receipt,
        headline=headline(receipt),
        tone=tone(receipt),
        places=PLACES,
        statuses=_STATUSES,
        lines=table_lines,
        copy_name=_copy_name,
        reword=reword,
        links=links,
    )
