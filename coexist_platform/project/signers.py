"""assets/signers: whose SSH keys count, in OpenSSH's allowed-signers format."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

from coexist_platform.core.errors import UsageError, suggest, unreadable
from coexist_platform.core.signature import ANY_OWN_KEY, Signer
from coexist_platform.core.text import decode_text
from coexist_platform.io import ssh

SIGNERS_FILE = "assets/signers"
Kind = Literal["approve", "drop", "handover", "retire", "lift", "attest", "resources", "signers"]

_TWO_SIGNERS = re.compile(r"(?im)^#\s*two[ _-]signers\s*:(.*)")
_UNLIMITED = re.compile(r'(namespaces="([\w-]+,)*coexist(,[\w-]+)*"\s+)?')
_LINE = re.compile(
    r'("[^"]+"|[^\s"]+)\s+(\S*[=-]\S*\s+)??((?:ssh|ecdsa|sk)-\S+\s+AAAA[\w+/=]+)(\s.*)?'
)


@dataclass(frozen=True)
class Signers:
    text: str

    @cached_property
    def entries(self) -> list[tuple[str, str, str]]:
        """Each line's names, its options and its public key."""
        found = (_LINE.fullmatch(line) for _, line in self._lines())
        return [(m[1].strip('"'), m[2] or "", " ".join(m[3].split())) for m in found if m]

    @property
    def keys(self) -> list[tuple[str, str]]:
        return [(names, key) for names, _, key in self.entries]

    @cached_property
    def two_signers(self) -> list[str]:
        """The kinds of decision that take two."""
        return re.findall(r"[^\s,]+", " ".join(_TWO_SIGNERS.findall(self.text)))

    def needed_for(self, kind: str) -> int:
        """One person who could change the list could do without the other."""
        return 2 if kind in self.two_signers or (kind == "signers" and self.two_signers) else 1

    def key_of(self, signer: Signer) -> str:
        if signer.key is None:
            cause = "A decision in this project takes a person's SSH signature."
            raise UsageError(
                SIGNERS_FILE, cause, "Run the `coexist` command for it, with --key FILE."
            )
        if signer.key != ANY_OWN_KEY:
            return signer.key
        listed = {key for names, key in self.keys if signer.by in names.split(",")}
        for key in ssh.own_keys() if listed else ():
            if ssh.public_key(key) in listed:
                return key
        cause = f"It lists no key for {signer.by} that is in ~/.ssh or in ssh-agent."
        remedy = (
            "Pass --key FILE." if listed else suggest(signer.by, (names for names, _ in self.keys))
        )
        raise UsageError(SIGNERS_FILE, cause, remedy)

    def require_usable(self) -> None:
        """A list that nobody can sign under could never be changed again."""
        for number, line in self._lines():
            if not (found := _LINE.fullmatch(line)):
                remedy = 'Write a name and a public key: `"Kari Nordmann" ssh-ed25519 AAAA...`.'
                raise UsageError(f"{SIGNERS_FILE}:{number}", "It is no signer.", remedy)
            try:
                ssh.fingerprint(" ".join(found[3].split()))
            except UsageError:
                remedy = "Copy the whole line from the key's .pub file."
                raise UsageError(
                    f"{SIGNERS_FILE}:{number}", "Its key is damaged.", remedy
                ) from None
        for kind in (kind for kind in self.two_signers if kind not in get_args(Kind)):
            cause = f"`two signers` names `{kind}`, which is no kind of decision."
            raise UsageError(SIGNERS_FILE, cause, suggest(kind, get_args(Kind)))
        lasting = [(n, key) for n, options, key in self.entries if _UNLIMITED.fullmatch(options)]
        people = min((len(set(part)) for part in zip(*lasting, strict=True)), default=0)
        if people < self.needed_for("signers"):
            raise UsageError(
                SIGNERS_FILE,
                "It lists too few people to sign.",
                "Add a name and a key, with no option.",
            )

    def _lines(self) -> Iterator[tuple[int, str]]:
        numbered = enumerate(self.text.splitlines(), 1)
        return ((number, line) for number, line in numbered if line and not line.startswith("#"))


def read_signers(root: Path) -> Signers | None:
    """As the file is now, signed or not."""
    try:
        text = decode_text((root / SIGNERS_FILE).read_bytes())
    except FileNotFoundError:
        return None
    except OSError as error:
        raise unreadable(SIGNERS_FILE, error) from None
    lines = (line.replace("\xa0", " ").strip() for line in text.splitlines())
    return Signers("".join(f"{line}\n" for line in lines if line))


def signer_line(name: str, key: str) -> str:
    if set(name) & set('",*?!'):
        raise UsageError(name, "OpenSSH would read it as a pattern.", 'Leave out `",*?!`.')
    return f'"{name}" {ssh.public_key(key)}\n'
