"""Finds and removes the old object versions that a versioned bucket keeps after an erasure."""

from collections.abc import Container, Iterator, Sequence
from datetime import UTC, datetime, timedelta

from coexist_platform.context import Context
from coexist_platform.core.errors import Outage
from coexist_platform.core.receipt import OLD_VERSIONS, Copy, Receipt
from coexist_platform.core.units import count
from coexist_platform.io.locations import within
from coexist_platform.io.objects import ObjectPath
from coexist_platform.io.pages import moment
from coexist_platform.io.versions import (
    OldVersion,
    Refusal,
    old_versions,
    remove_versions,
    unfinished_uploads,
)
from coexist_platform.project.locations import storage_of
from coexist_platform.project.permissions import TABLE_FOLDERS
from coexist_platform.project.table_spec import TableSpec

_CLOCK_SKEW = timedelta(minutes=15)
"""The most that S3 allows between its clock and a client's."""


def with_versions(
    ctx: Context, specs: Sequence[TableSpec], receipts: Sequence[Receipt], *, may_remove: bool
) -> list[Receipt]:
    """Adds old versions to the receipts. Any from before the erasure counts, without decoding."""
    project, storage = ctx.project, storage_of(ctx.project)
    gone_at = [r.gone_from_register_at for r in receipts if not _is_verified(r)]
    waiting = found = Copy(
        status="outstanding", detail="They are checked after the register's files are deleted."
    )
    if not isinstance(storage, ObjectPath):
        waiting = found = _verified("The storage is a folder, which keeps no versions.")
    elif latest := max(filter(None, gone_at), default=None):
        others = project.tables.keys() - {spec.name for spec in specs}
        removes = may_remove and project.settings.storage.old_versions == "remove"
        found = _look(storage, others, latest + _CLOCK_SKEW, removes=removes)

    def judged(receipt: Receipt) -> Receipt:
        was = receipt.copies.get(OLD_VERSIONS)
        copy = found if receipt.gone_from_register_at else waiting
        # Only an attempt to remove them tells what locks them.
        is_told = was and (was.attested or (was.until and not may_remove))
        stands = _is_verified(receipt) or (is_told and copy.status != "verified")
        return receipt if stands else receipt.but(copies=receipt.copies | {OLD_VERSIONS: copy})

    return list(map(judged, receipts))


def _is_verified(receipt: Receipt) -> bool:
    return OLD_VERSIONS in receipt.copies and receipt.copies[OLD_VERSIONS].status == "verified"


def _look(storage: ObjectPath, others: Container[str], by: datetime, *, removes: bool) -> Copy:
    """Includes folders of no known table, since one may be a copy that was moved aside."""
    folders = [storage / name for name in TABLE_FOLDERS]

    def is_concerned(path: ObjectPath) -> bool:
        return within(storage, path).parts[1] not in others

    def listed() -> set[OldVersion]:
        return {v for folder in folders for v in old_versions(folder, by) if is_concerned(v.path)}

    refusals: list[Refusal] = []
    try:
        old = left = listed()
        if removes and old:
            refusals = remove_versions(old)
            left = old & listed()
        uploads = sum(is_concerned(p) for folder in folders for p in unfinished_uploads(folder, by))
    except Outage as error:
        return Copy(status="outstanding", detail=f"They cannot be listed or removed. {error.cause}")
    until = max(filter(None, (refusal.locked_until for refusal in refusals)), default=None)
    if left:
        remedy = "Let them expire, or set `storage.old_versions: remove` and finish the erasure."
        remedy = " ".join(_reasons(refusals, until)) or remedy
        kept = count(len(left), "old version")
    elif uploads:
        remedy, kept = "Abort those that are dead.", count(uploads, "unfinished upload")
    else:
        removed = f" {count(len(old), 'old version')} removed." if old else ""
        return _verified(f"The bucket keeps none from the person's time.{removed}")
    detail = f"The bucket keeps {kept} from the person's time. {remedy}"
    return Copy(status="outstanding", detail=detail, at=datetime.now(UTC), until=until)


def _reasons(refusals: Sequence[Refusal], until: datetime | None) -> Iterator[str]:
    if until:
        locked = sum(bool(refusal.locked_until) for refusal in refusals)
        yield f"Object Lock keeps {locked:,} until {moment(until)} at the latest."
    if held := sum(refusal.is_under_legal_hold for refusal in refusals):
        yield f"The bucket's legal hold keeps {held:,} until somebody lifts it."
    if codes := [r.code for r in refusals if not (r.locked_until or r.is_under_legal_hold)]:
        yield f"The store refuses to remove {len(codes):,} ({codes[0]}). Check the key's rights."


def _verified(detail: str) -> Copy:
    return Copy(status="verified", detail=detail, at=datetime.now(UTC))
