"""Finds the columns that look personal, by their names and by the values in a sample."""

import re

from coexist_platform.core.words import words
from coexist_platform.privacy.kinds import (
    ACCOUNT,
    ADDRESS,
    BIRTH,
    EMAIL,
    EMAIL_PATTERN,
    NAME,
    NATIONAL_ID,
    PHONE,
    VALUE_TESTS,
    is_birth_number,
    kind_by_name,
)
from coexist_platform.proposals.evidence import PersonalColumn, Sample

IDENTIFYING = (NAME, EMAIL, NATIONAL_ID, BIRTH)
"""A table with one of these is about people, whatever it is called."""
MIXED = "ways to reach a person"
CONTACT = (*IDENTIFYING, PHONE, ACCOUNT, ADDRESS, MIXED)

_VALUES_TRIED = 500


def personal_columns(sample: Sample) -> dict[str, PersonalColumn]:
    names = (name for name in sample.columns if name not in sample.flags)
    found = {name: _by_values(sample, name) or _by_name(name, sample) for name in names}
    return {name: column for name, column in found.items() if column}


def _by_name(name: str, sample: Sample) -> PersonalColumn | None:
    text = " ".join(words(name))
    # A database that folds case runs the words together.
    text = re.sub(r"(?<=\w{3})id$", " id", text) if sample.columns[name] == "whole" else text
    for among_people in (False, True):
        if holds := kind_by_name(text, among_people=among_people):
            return PersonalColumn(holds, "its name", is_certain=not among_people)
    return None


def _by_values(sample: Sample, name: str) -> PersonalColumn | None:
    values = [value.strip() for value in sample.values[name] if value and value.strip()]
    spread = values[:: len(values) // _VALUES_TRIED + 1]
    for holds, matches in VALUE_TESTS:
        # One number in 121 has a birth number's check digits by chance.
        if 2 * (found := sum(map(matches, spread))) > len(spread):
            return PersonalColumn(holds, f"{found:,} of {len(spread):,} sampled values")
    is_contact = [matches for holds, matches in VALUE_TESTS if holds in (EMAIL, PHONE)]
    if 2 * (found := sum(any(test(value) for test in is_contact) for value in spread)) > len(
        spread
    ):
        return PersonalColumn(MIXED, f"{found:,} of {len(spread):,} sampled values")
    if found := sum(map(_mentions_a_person, values)):
        return PersonalColumn("text that names people", f"{found:,} sampled values")
    return None


def _mentions_a_person(text: str) -> bool:
    if "@" in text and EMAIL_PATTERN.search(text):
        return True
    numbers = re.findall(r"(?<!\d)\d{11}(?!\d)", text, re.ASCII) if " " in text else ()
    return any(map(is_birth_number, numbers))
