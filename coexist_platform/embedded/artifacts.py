"""Jars from a Maven repository, pinned by checksum and kept in the user's cache."""

import hashlib
import os
import tarfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from threading import Lock

import httpx
from filelock import FileLock
from platformdirs import user_cache_path

from coexist_platform.core.errors import CoexistError
from coexist_platform.core.reporter import Reporter
from coexist_platform.io.locations import remove_tree

MAVEN_CENTRAL = "https://repo.maven.apache.org/maven2"
_ATTEMPTS = 3


@dataclass(frozen=True)
class Artifact:
    folder: str
    sha256: str
    size: int
    path: str

    @property
    def file(self) -> Path:
        return Path(self.folder, self.path.rpartition("/")[2])


def pinned(bundle: str) -> list[Artifact]:
    lines = (files(__package__) / "artifacts.tsv").read_text().splitlines()
    rows = (line.split("\t") for line in lines)
    everything = (Artifact(folder, sha256, int(size), path) for folder, sha256, size, path in rows)
    return [artifact for artifact in everything if artifact.folder.partition("/")[0] == bundle]


def fetch(bundle: str, reporter: Reporter) -> Path:
    """The folder that holds a bundle's files, downloading those it lacks."""
    artifacts = pinned(bundle)
    cache = Path(os.environ.get("COEXIST_CACHE") or user_cache_path("coexist-platform")).resolve()
    # A release with other pins gets another folder, so versions never mix on a class path.
    pins = hashlib.sha256("".join(artifact.sha256 for artifact in artifacts).encode())
    root = cache / f"{bundle}-{pins.hexdigest()[:12]}"
    if _missing(artifacts, root):
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / "lock"):
            download(_missing(artifacts, root), root, bundle, reporter)
    return root / bundle


def unpacked(folder: Path, unpack: Callable[[Path], None]) -> Path:
    """Unpack a bundle once, atomically, into a folder beside it."""
    target, draft = folder.parent / "unpacked", folder.parent / "unpacking"
    if not target.exists():
        with FileLock(folder.parent / "lock"):
            if not target.exists():
                remove_tree(draft)
                unpack(draft)
                draft.rename(target)
    return target


def extract(archive: tarfile.TarFile, target: Path) -> None:
    # Python has no filter before 3.11.4. The archive's checksum is pinned either way.
    archive.extraction_filter = getattr(tarfile, "data_filter", None)
    archive.extractall(target)


def _missing(artifacts: list[Artifact], root: Path) -> list[Artifact]:
    return [
        artifact
        for artifact in artifacts
        if not (file := root / artifact.file).exists() or file.stat().st_size != artifact.size
    ]


def download(artifacts: list[Artifact], root: Path, what: str, reporter: Reporter) -> None:
    repository = os.environ.get("COEXIST_MAVEN_REPOSITORY") or MAVEN_CENTRAL
    total, done, lock = sum(artifact.size for artifact in artifacts), 0, Lock()

    def advance(size: int) -> None:
        nonlocal done
        with lock:
            done += size
            reporter.downloading(what, done, total)

    with httpx.Client(follow_redirects=True, timeout=30) as client, ThreadPoolExecutor(6) as pool:
        try:
            list(pool.map(lambda a: _get(client, repository, a, root, advance), artifacts))
        finally:
            pool.shutdown(cancel_futures=True)


def _get(
    client: httpx.Client,
    repository: str,
    artifact: Artifact,
    root: Path,
    advance: Callable[[int], None],
) -> None:
    url, target = f"{repository.rstrip('/')}/{artifact.path}", root / artifact.file
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_suffix(".part")
    for _ in range(_ATTEMPTS):
        try:
            if _save(client, url, draft, artifact.size, advance) == artifact.sha256:
                draft.replace(target)
                return
            cause = "Its checksum is not the pinned one, so it was thrown away."
        except httpx.HTTPStatusError as error:
            cause = f"The download failed (HTTP {error.response.status_code})."
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = f"The download failed ({type(error).__name__})."
        if draft.exists():
            advance(-draft.stat().st_size)
            draft.unlink()
    scheme, separator, rest = url.rpartition("://")
    raise CoexistError(
        scheme + separator + rest.rpartition("@")[2],
        cause,
        "Check the network, or set COEXIST_MAVEN_REPOSITORY to your mirror of Maven Central.",
    )


def _save(
    client: httpx.Client, url: str, draft: Path, size: int, advance: Callable[[int], None]
) -> str:
    digest = hashlib.sha256()
    with client.stream("GET", url) as response, draft.open("wb") as file:
        for chunk in response.raise_for_status().iter_bytes(2**18):
            file.write(chunk)
            digest.update(chunk)
            advance(len(chunk))
            if file.tell() > size:
                break
    return digest.hexdigest()
