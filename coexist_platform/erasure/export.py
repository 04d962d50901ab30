"""Exports and imports the suppression list and receipts, so they survive a ledger restore."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError, StopReason, UsageError
from coexist_platform.core.frozen import Frozen
from coexist_platform.core.text import decode_text
from coexist_platform.erasure.receipts import broken_links, save_files
from coexist_platform.erasure.run import erasing
from coexist_platform.ledger.erasures import seal_of


class _Export(Frozen):
    format: Literal[1] = 1
    key_check: str
    receipts: list[dict[str, Any]]
    suppressions: list[tuple[int, str, str]]
    """Erasure, scope and digest."""
    seal: str = ""


def export_list(ctx: Context) -> str:
    erasures = ctx.ledger.erasures
    with erasing(ctx):
        if not (chain := erasures.chain()):
            raise CoexistError("The ledger", "It has no erasures.", "There is nothing to export.")
        entries = [(n, scope, digest.hex()) for n, scope, digest in ctx.ledger.suppressions.dump()]
    receipts = list(map(json.loads, chain))
    export = _Export(key_check=erasures.key.check, receipts=receipts, suppressions=entries)
    return export.but(seal=seal_of(export.model_dump(mode="json"), erasures.key)).model_dump_json()


def import_list(ctx: Context, path: Path) -> None:
    """Adds the erasures that the ledger lacks. Both must share one history of requests."""
    export, erasures = _read(path), ctx.ledger.erasures
    erasures.key.require([export.key_check])
    is_sealed = export.seal == seal_of(export.model_dump(mode="json"), erasures.key)
    if not is_sealed or any(broken_links(export.receipts, erasures.key)):
        raise UsageError(str(path), "It has been edited.", "Use the file as it was exported.")
    with erasing(ctx):
        ours, theirs = _requests(map(json.loads, erasures.chain())), _requests(export.receipts)
        if ours[: len(theirs)] != theirs[: len(ours)]:
            cause = "It and the ledger have each had erasures that the other lacks."
            raise CoexistError(str(path), cause, "Erase those people again, by their ids.")
        entries = [(n, scope, bytes.fromhex(digest)) for n, scope, digest in export.suppressions]
        erasures.adopt(export.receipts, entries)
        for erasure in erasures.all():
            save_files(ctx, erasure.receipt)
    for table, condition in ctx.ledger.conditions.all().items():
        if condition.stop_reason == StopReason.LOST_ERASURES:
            ctx.ledger.conditions.record_success(table)


def _requests(chain: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return list({receipt["erasure"]: receipt["requested"] for receipt in chain}.values())


def _read(path: Path) -> _Export:
    try:
        return _Export.model_validate_json(decode_text(path.read_bytes()))
    except OSError as error:
        cause = f"{error.strerror}."
    except (UnicodeError, ValidationError):
        cause = "This is not an export that this release can read."
    raise UsageError(str(path), cause, "Give a file from `coexist erasures export`.")
