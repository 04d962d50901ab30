"""Records which project owns a storage path, since two would overwrite each other's work."""

import json
import os
import socket
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Literal

from coexist_platform.core.errors import CoexistError, later_release
from coexist_platform.core.frozen import Frozen
from coexist_platform.io.atomic import replacing
from coexist_platform.io.durability import sync
from coexist_platform.io.locations import Location, is_there
from coexist_platform.io.objects import ObjectPath
from coexist_platform.project.locations import storage_of
from coexist_platform.project.project import Project

_FILE_NAME = "owner.json"


class _Owner(Frozen):
    format: Literal[1] = 1
    ledger: str
    """The ledger's id, which survives a move or a restore."""
    folder: str
    """The project folder. Relative if the storage is inside it, as the two then move together."""
    host: str


def require_ownership(project: Project, ledger: str, *, claim: bool = True) -> None:
    """Raise if another project owns the storage. Claims it if unowned, or if this one has moved."""
    path, ours = storage_of(project) / _FILE_NAME, _owner_of(project, ledger)
    if claim and not is_there(path):
        _create(path, ours)
    if (owner := _read(path)) is None:
        return
    # Machines that share a ledger in PostgreSQL share its locks too, and are one project.
    is_here = owner.folder == ours.folder or project.settings.ledger.database
    if owner.ledger == ledger and is_here:
        return
    old_ledger = Path(owner.folder, ".coexist", "ledger.sqlite")
    has_moved = owner.host == ours.host and old_ledger.is_absolute() and not old_ledger.exists()
    if owner.ledger != ledger or not has_moved:
        raise _refusal(path, owner, ours)
    if claim:
        take_over(project, ledger)


def take_over(project: Project, ledger: str) -> None:
    path = storage_of(project) / _FILE_NAME
    with replacing(path, path.with_suffix(".draft")) as out:
        out.write(_owner_of(project, ledger).model_dump_json().encode())


def _owner_of(project: Project, ledger: str) -> _Owner:
    storage, folder = storage_of(project), str(project.root)
    if isinstance(storage, Path) and storage.is_relative_to(project.root):
        folder = os.path.relpath(project.root, storage)
    return _Owner(ledger=ledger, folder=folder, host=socket.gethostname())


def _refusal(path: Location, owner: _Owner, ours: _Owner) -> CoexistError:
    if owner.folder == ours.folder:
        cause = (
            "These tables were kept with another ledger. Its dead letters, cursors, handovers and "
            "erasures are not in this one."
        )
        remedy = "Restore that ledger. To go on with this one, run `coexist take-over`."
    else:
        folder = os.path.normpath(Path(str(path.parent), owner.folder))
        cause = f"These tables belong to another project, in {folder} on {owner.host}."
        remedy = (
            "Give this project a `storage.path` of its own. If it is that project, moved or "
            "restored, stop the other copy and run `coexist take-over`."
        )
    return CoexistError(str(path.parent), cause, remedy)


def _read(path: Location) -> _Owner | None:
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > 1:
            raise later_release(path, "this file", document["format"])
        return _Owner.model_validate(document)
    except FileNotFoundError:
        return None
    except (ValueError, LookupError, TypeError):
        remedy = "If no other project writes here, run `coexist take-over`."
        raise CoexistError(str(path), "It is damaged.", remedy) from None


def _create(path: Location, owner: _Owner) -> None:
    """Create the owner file only if it is absent, so that one of two racing projects wins."""
    content = owner.model_dump_json().encode()
    if isinstance(path, ObjectPath):
        with suppress(FileNotFoundError), path.bucket.client(path.key) as s3:
            s3.put_object(Bucket=path.bucket.name, Key=path.key, Body=content, IfNoneMatch="*")
        return
    whole = path.with_suffix(f".{uuid.uuid4().hex}")
    with replacing(whole, whole.with_name(f"{whole.name}.draft")) as out:
        out.write(content)
    with suppress(FileExistsError):
        path.hardlink_to(whole)
    whole.unlink()
    sync([path.parent])
