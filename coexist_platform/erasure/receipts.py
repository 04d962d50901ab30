"""Issues receipts, saves each erasure's latest as JSON and HTML, and verifies the chain."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError
from coexist_platform.core.receipt import Receipt
from coexist_platform.erasure.receipt_page import receipt_page
from coexist_platform.erasure.receipt_signatures import SUFFIX, signature_of
from coexist_platform.erasure.receipt_updates import counted
from coexist_platform.io.atomic import replacing
from coexist_platform.io.failpoints import failpoint
from coexist_platform.ledger.erasure_key import ErasureKey
from coexist_platform.ledger.erasures import seal_of
from coexist_platform.project.project import Project

_WHEN_AND_WHY = {"event": True, "last_search": {"at", "files"}}
_RESTORE = "Restore the ledger from a backup."


def receipt_path(project: Project, erasure: int, suffix: str = ".json") -> Path:
    return project.state_folder / "receipts" / f"erasure-{erasure}{suffix}"


def issue(ctx: Context, drafts: Iterable[Receipt], *, with_files: bool = True) -> None:
    """Adds the drafts to the chain, skipping any that say nothing new."""
    erasures = {erasure.id: erasure for erasure in ctx.ledger.erasures.all()}
    fresh = []
    for draft in drafts:
        erasure = erasures[draft.erasure]
        draft = counted(draft, erasure.receipt, erasure.writes_suppressed)
        fresh += [draft] if _gist(draft) != _gist(erasure.receipt) else []
    for receipt in ctx.ledger.erasures.issue(fresh):
        failpoint("erasure.receipt_chained")
        if with_files:
            save_files(ctx, receipt)


def save_files(ctx: Context, receipt: Receipt) -> None:
    document = (receipt.model_dump_json(indent=2) + "\n").encode()
    contents = {".json": document, ".html": receipt_page(receipt).encode()}
    contents[f".json{SUFFIX}"] = signature_of(document, ctx.ledger.erasures.key)
    for suffix, content in contents.items():
        path = receipt_path(ctx.project, receipt.erasure, suffix)
        path.parent.mkdir(exist_ok=True)
        with replacing(path, path.with_name(".draft")) as out:
            out.write(content)


def require_sound_chain(ctx: Context) -> None:
    """Raises if the chain or a receipt file has been edited. Rewrites stale receipt files."""
    project, erasures = ctx.project, ctx.ledger.erasures
    chain = [_parsed(text) for text in erasures.chain()]
    for fault in broken_links(chain, erasures.key):
        raise CoexistError("The ledger", fault, _RESTORE)
    latest = {document["erasure"]: document["number"] for document in chain}
    standing = [erasure.receipt for erasure in erasures.all()]
    if latest != {r.erasure: r.number for r in standing} or len(latest) != erasures.last_id():
        raise CoexistError("The ledger", "The chain's newest receipts are missing.", _RESTORE)
    for path in sorted(receipt_path(project, 0).parent.glob("erasure-*.json")):
        if _parsed(path.read_bytes()) not in chain:
            cause = "This is no receipt in the chain. It has been edited, or the ledger is older."
            raise CoexistError(str(path), cause, "Move it away to have it written again.")
    for receipt in standing:
        save_files(ctx, receipt)


def broken_links(chain: Iterable[dict[str, Any]], key: ErasureKey) -> Iterator[str]:
    previous = ""
    for number, document in enumerate(chain, start=1):
        if document.get("seal") != seal_of(document, key):
            yield f"Receipt {number} in the chain has been edited."
        elif (document["number"], document["previous"]) != (number, previous):
            yield f"Receipt {number} in the chain does not follow the one before it."
            return
        previous = document.get("seal", "")


def _parsed(text: str | bytes) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(document := json.loads(text), dict):
            return document
    return {}


def _gist(receipt: Receipt) -> dict[str, Any]:
    chained = dict.fromkeys(("number", "issued_at", "previous", "seal"), True)
    unsaid: Any = _WHEN_AND_WHY | chained | {"copies": {"__all__": {"at"}}}
    return receipt.model_dump(exclude=unsaid)
