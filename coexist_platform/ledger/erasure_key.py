"""The secret behind the suppression list's hashes and the receipts' seals.

It is kept out of the ledger: ids are easy to guess, so whoever has both can tell who was erased.
"""

import hashlib
import hmac
import os
import secrets
from collections.abc import Iterable
from functools import cached_property

from coexist_platform.core.errors import UsageError
from coexist_platform.io.durability import sync
from coexist_platform.project.project import Project

_REMEDY = "Put back the key that was used, as this file or as `erasure: {key: ...}` in resources/."


class ErasureKey:
    def __init__(self, project: Project) -> None:
        self._given = project.settings.erasure.key
        self._path = project.state_folder / "erasure.key"

    def make(self) -> None:
        """For a project's first erasure."""
        if self._given is None and not self._path.exists():
            draft = self._path.with_suffix(".draft")
            with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "w") as out:
                out.write(secrets.token_hex(32))
                out.flush()
                os.fsync(out.fileno())
            draft.replace(self._path)
            sync([self._path.parent])

    @property
    def check(self) -> str:
        """A fingerprint that identifies the key without revealing it."""
        return self.seal("check")[:16]

    def require(self, checks: Iterable[str]) -> None:
        """Raises if the key has changed, since erased people would no longer be matched."""
        if any(check != self.check for check in checks):
            cause = "This is not the key that the suppression list was made with."
            raise UsageError("`erasure.key`" if self._given else str(self._path), cause, _REMEDY)

    def digests(self, scope: str, texts: Iterable[str]) -> list[bytes]:
        start = hashlib.blake2b(f"{scope}\0".encode(), key=self._secret, digest_size=16)
        digests = []
        for text in texts:
            (digest := start.copy()).update(text.encode())
            digests.append(digest.digest())
        return digests

    def seal(self, text: str) -> str:
        return hmac.new(self._secret, text.encode(), "sha256").hexdigest()

    def seed(self, purpose: str) -> bytes:
        """For another key, which then needs no backup of its own."""
        return hashlib.blake2b(key=self._secret, person=purpose.encode(), digest_size=32).digest()

    @cached_property
    def _secret(self) -> bytes:
        try:
            text = self._given.get_secret_value() if self._given else self._path.read_text()
        except FileNotFoundError:
            cause = "It is missing, and the suppression list cannot be read without it."
            raise UsageError(str(self._path), cause, _REMEDY) from None
        return hashlib.sha256(text.strip().encode()).digest()
