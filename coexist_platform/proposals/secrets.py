"""Finds the columns that hold credentials, by their names and by the values in a sample."""

import re
from collections.abc import Iterable

from coexist_platform.core.words import words
from coexist_platform.proposals.evidence import Sample

# Each is searched for in a column's words, joined by spaces.
_NAMES = re.compile(
    r"pass ?(word|wd|wort|ord|phrase)|kennwort|\b(pwd?|pass|salt|secret|cookie|credentials?)\b"
    r"|token|\b(api|access|private|session|auth|reset|signing|encryption|activation) ?key"
    r"|\b(t?otp|pin ?code|cvv|cvc)\b|\b(reset|recovery|activation|backup) ?codes?\b"
)
_ABOUT_IT = re.compile(
    r" (id|type|name|count|status|policy|url|uri|format|length|required|expires?|expiry|rate)$"
    r"|\b(boarding|first|gate) pass\b"
)
# In a table of these, a column that is called just `key` or `hash` is one.
_KEEPERS = {"session", "sessions", "application", "api", "apikeys", "oauth", "auth", "credential"}
_VALUES = re.compile(
    r"\$(2[abxy]|argon2\w*|scrypt|pbkdf2[\w-]*|[156y]|P|H)\$|(pbkdf2\w*|argon2|scrypt)[$:]"
    r"|\{S?SHA\d*}|SCRAM-SHA-\d+\$|-----BEGIN [A-Z ]*PRIVATE KEY|eyJ[\w-]+\.eyJ"
)


def secret_columns(table: str, sample: Sample) -> dict[str, str]:
    """Each with what shows it to be one."""
    found = {}
    for name in (name for name, kind in sample.columns.items() if kind in ("text", "other")):
        text, values = " ".join(words(name)), set(filter(None, sample.values[name]))
        is_named = _NAMES.search(text) and not _ABOUT_IT.search(text)
        is_kept = text in ("key", "hash") and _KEEPERS & set(words(table))
        is_flag = name in sample.flags or (values and values <= {"true", "false", "0", "1"})
        if any(map(_VALUES.match, values)):
            found[name] = "its values"
        elif (is_named or is_kept) and not is_flag:
            found[name] = "its name"
    return found


def secret_key_warnings(names: Iterable[str]) -> list[str]:
    why = "looks like a secret, but a key cannot be excluded. If it is one, leave the table out."
    return [f"`{name}` {why}" for name in names]
