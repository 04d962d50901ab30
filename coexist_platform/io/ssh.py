"""SSH signatures, made and checked by `ssh-keygen -Y`, as git does."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from coexist_platform.core.errors import UsageError

NAMESPACE = "coexist"


def own_keys() -> Iterator[str]:
    """The user's public keys: each a file in ~/.ssh, or a key's text from ssh-agent."""
    yield from map(str, sorted(Path.home().glob(".ssh/*.pub")))
    with suppress(FileNotFoundError):
        listed = subprocess.run(["ssh-add", "-L"], capture_output=True, text=True, check=False)
        yield from listed.stdout.splitlines() if listed.returncode == 0 else ()


def public_key(key: str) -> str:
    """Its type and its base64, for a key's text, or for the file of either half."""
    if not _is_text(key):
        public = Path(key if key.endswith(".pub") else f"{key}.pub")
        key = public.read_text(errors="replace") if public.is_file() else _keygen(key, "-y")
    return " ".join(key.split()[:2])


def fingerprint(key: str) -> str:
    return _keygen(public_key(key), "-l").split()[1]


def sign(key: str, message: str) -> str:
    """It may ask for a passphrase, or for a touch."""
    return _keygen(key, "-Y", "sign", "-n", NAMESPACE, given=message)


@lru_cache(maxsize=4096)
def verified_key(allowed: str, name: str, signature: str, message: str, at: datetime) -> str | None:
    """The fingerprint of the key that signed, if `allowed` lists it for that name at that time."""
    with tempfile.TemporaryDirectory() as folder:
        (signers := Path(folder, "signers")).write_text(allowed, encoding="utf-8")
        (signed := Path(folder, "signature")).write_text(signature, encoding="utf-8")
        options: list[str | Path] = ["-n", NAMESPACE, "-f", signers, "-s", signed, "-I", name]
        when = f"-Overify-time={at.astimezone(UTC):%Y%m%d%H%M%S}"
        done = _run(["-Y", "verify", *options, when], message)
    return done.stdout.split()[-1] if done.returncode == 0 else None


def _is_text(key: str) -> bool:
    return key.startswith(("ssh-", "ecdsa-", "sk-")) and " " in key


def _keygen(key: str, *options: str, given: str = "") -> str:
    with tempfile.TemporaryDirectory() as folder:
        if _is_text(key):
            (file := Path(folder, "key.pub")).write_text(f"{key}\n", encoding="utf-8")
        else:
            file = Path(key).absolute()
        done = _run([*options, "-f", file], given)
    if done.returncode:
        said = (done.stderr.strip().splitlines() or ["no reason"])[-1].rstrip(".")
        remedy = "Give an SSH key of your own with --key FILE, or add it to ssh-agent."
        raise UsageError(key[:100], f"ssh-keygen cannot use it ({said}).", remedy)
    return done.stdout


def _run(options: list[str | Path], given: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            ["ssh-keygen", *options],
            input=given,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=os.environ | {"TZ": "UTC"},
            check=False,
        )
    except FileNotFoundError:
        raise UsageError(
            "ssh-keygen", "It is not installed.", "Install OpenSSH 8.9 or later."
        ) from None
