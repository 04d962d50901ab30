"""The one spelling that stands for all the ways to write a person's id."""

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.words import words
from coexist_platform.privacy.kinds import NATIONAL_ID, PHONE, kind_by_name
from coexist_platform.project.personal_data import IdKind
from coexist_platform.project.project import Project

_EMAIL_OR_UUID = r"^\s*([^@\s]+@[^@\s]+\.[^@\s]+|([[:xdigit:]]{4}-?){8})\s*$"
_INTERNATIONAL_PHONE = r"^[\s(]*\+([\pZ\pP]*\d){7,15}\s*$"
_NUMBER = ("no", "nr", "num", "number", "nummer")
ID_KINDS: dict[str | None, IdKind] = {PHONE: "phone", NATIONAL_ID: "identity_number"}


def id_kinds(project: Project, subject: str) -> dict[int, IdKind]:
    """By the position of a part in the subject's id. What a table file declares comes first."""
    rules = [(spec, r) for spec in project.tables.values() for r in spec.rules_for(subject)]
    parts = [(n, name, r) for _, r in rules if not r.through for n, name in enumerate(r.by)]
    homes = [rule for spec, rule in rules if rule.is_home_in(spec.key)]
    telling = ((n, name) for n, name, rule in parts if rule in homes or not homes)
    named = {n: kind for n, name in telling if (kind := _named_kind(name))}
    declared = {n: r.id_kind for n, _, r in parts if r.id_kind}
    # The other parts of a composite id, such as a company's code, stay as they are.
    last = max((n for n, _, _ in parts), default=0)
    return named | {n: kind for n, kind in declared.items() if kind == "code" or n == last}


def _named_kind(column: str) -> IdKind | None:
    """The name must end in the kind, as `home_phone_no` does and `phone_owner` does not."""
    *first, last = [word for word in words(column) if word not in _NUMBER] or [""]
    is_qualified = kind_by_name(" ".join(first) or "_") and not kind_by_name(last or "_")
    return None if is_qualified else ID_KINDS.get(kind_by_name(column))


def canonical(texts: pa.ChunkedArray, kind: IdKind | None) -> pa.ChunkedArray:
    """Without a kind, only what can be nothing but an address, a UUID or a phone is respelled."""
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        texts = pc.utf8_normalize(texts, "NFC")
    if kind == "code":
        return texts
    is_number = pc.match_substring_regex(texts, r"\d" if kind else _INTERNATIONAL_PHONE)
    if pc.any(is_number).as_py():
        # The plus stays: in a Swedish identity number it marks another century.
        bare = pc.utf8_lower(pc.replace_substring_regex(texts, r"[^\pL\pN+]", ""))
        texts = pc.if_else(pc.and_not(is_number, pc.match_substring(texts, "@")), bare, texts)
    if pc.any(is_caseless := pc.match_substring_regex(texts, _EMAIL_OR_UUID)).as_py():
        texts = pc.if_else(is_caseless, pc.utf8_lower(pc.utf8_trim_whitespace(texts)), texts)
    return texts
