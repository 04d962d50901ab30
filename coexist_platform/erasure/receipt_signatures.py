"""Ed25519 signatures of receipt files, which anyone with the public key can verify."""

from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key

from coexist_platform.core.errors import CoexistError, UsageError, unreadable
from coexist_platform.core.text import decode_text
from coexist_platform.ledger.erasure_key import ErasureKey

SUFFIX = ".sig"


def signature_of(content: bytes, key: ErasureKey) -> bytes:
    return _private(key).sign(content)


def public_pem(key: ErasureKey) -> str:
    return (
        _private(key)
        .public_key()
        .public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        .decode()
    )


def require_signed(receipt: Path, pem: Path) -> None:
    """Its signature lies beside it."""
    try:
        key = load_pem_public_key(decode_text(_content(pem)).encode())
    except (UnsupportedAlgorithm, ValueError):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise UsageError(
            str(pem), "It is no Ed25519 public key.", "Give what `coexist erasures key` prints."
        )
    try:
        key.verify(_content(receipt.with_name(receipt.name + SUFFIX)), _content(receipt))
    except InvalidSignature:
        cause = "It has been changed, or that key did not sign it."
        raise CoexistError(str(receipt), cause, "Ask for the file as it was issued.") from None


def _private(key: ErasureKey) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(key.seed("receipts"))


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None
