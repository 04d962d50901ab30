"""Renders a receipt as an HTML page, and as lines for a terminal."""

from collections.abc import Iterator

from coexist_platform.core.receipt import MENTIONS, PlaceKind, Receipt, TableAccount
from coexist_platform.core.units import count
from coexist_platform.erasure.pages import render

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
    "gone": "Gone from the register",
    "complete": "Gone everywhere",
    "lifted": "Lifted: the person's rows may come back",
}


def headline(receipt: Receipt) -> str:
    last = receipt.last_search
    if receipt.state == "hidden" and last and not last.found:
        return "Hidden, and not yet proved gone" if last.doubts else "Gone but for keys"
    left = ["held rows"] * bool(receipt.holds)
    left += [count(receipt.mentions_left, "mention")] * (
        MENTIONS in receipt.outstanding and bool(receipt.mentions_left)
    )
    is_partial = left and receipt.state == "gone"
    return _HEADLINES[receipt.state] + (f", apart from {' and '.join(left)}" if is_partial else "")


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
        yield f"{count(numbers, 'row number')} left in the feed's deletes, until retention"
    if account.files_left:
        yield f"still in {count(account.files_left, 'file')}"


def receipt_page(receipt: Receipt) -> str:
    words = {"headline": headline(receipt), "places": PLACES, "lines": table_lines}
    return render("receipt.html", receipt=receipt, **words)
