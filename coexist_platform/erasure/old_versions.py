"""A versioned bucket keeps the very files that an erasure has deleted."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from coexist_platform.ingest.workbench import Workbench
from coexist_platform.model.errors import Outage
from coexist_platform.model.receipt import Copy, Receipt
from coexist_platform.model.table_spec import TableSpec
from coexist_platform.model.units import count
from coexist_platform.storage.objects import ObjectPath
from coexist_platform.storage.versions import (
    OldVersion,
    old_versions,
    remove_versions,
    unfinished_uploads,
)

_NAME = "object_versions"
_CLOCK_SKEW = timedelta(minutes=15)
"""The most that S3 allows between its clock and a client's."""


def with_versions(
    bench: Workbench, specs: Sequence[TableSpec], receipts: Sequence[Receipt], *, may_remove: bool
) -> list[Receipt]:
    """They are not decoded. Any that dates from the person's time counts as holding them."""
    folders = [f for spec in specs for f in bench.store(spec).folders if isinstance(f, ObjectPath)]
    removes = may_remove and bench.project.settings.storage.old_versions == "remove"
    unsettled = [
        r for r in receipts if _NAME not in r.copies or r.copies[_NAME].status != "verified"
    ]
    gone_at = [r.gone_from_register_at for r in unsettled if r.gone_from_register_at]
    waiting = Copy(status="outstanding", detail="They are looked for once the person is gone.")
    if not folders:
        waiting = found = _verified(
            "The storage is a folder, which keeps no versions of its files."
        )
    else:
        found = _look(folders, max(gone_at) + _CLOCK_SKEW, removes=removes) if gone_at else waiting

    def judged(receipt: Receipt) -> Receipt:
        was, copy = receipt.copies.get(_NAME), found if receipt.gone_from_register_at else waiting
        stands = receipt not in unsettled or (was and was.attested and copy.status != "verified")
        return receipt if stands else receipt.but(copies=receipt.copies | {_NAME: copy})

    return list(map(judged, receipts))


def _look(folders: Sequence[ObjectPath], by: datetime, *, removes: bool) -> Copy:
    def listed() -> set[OldVersion]:
        return {version for folder in folders for version in old_versions(folder, by)}

    try:
        old = left = listed()
        if removes and old:
            remove_versions(old)
            left = old & listed()
        uploads = sum(unfinished_uploads(folder, by) for folder in folders)
    except Outage as error:
        return Copy(status="outstanding", detail=f"They cannot be listed or removed. {error.cause}")
    if left:
        remedy = "Let them expire, or set `storage.old_versions: remove` and finish the erasure."
        kept = count(len(left), "old version")
    elif uploads:
        remedy, kept = "Abort those that are dead.", count(uploads, "unfinished upload")
    else:
        removed = f" {count(len(old), 'old version')} removed." if old else ""
        return _verified(f"The bucket keeps none from the person's time.{removed}")
    detail = f"The bucket keeps {kept} from the person's time. {remedy}"
    return Copy(status="outstanding", detail=detail, at=datetime.now(UTC))


def _verified(detail: str) -> Copy:
    return Copy(status="verified", detail=detail, at=datetime.now(UTC))
