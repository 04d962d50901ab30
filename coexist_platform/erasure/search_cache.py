"""Lets an erasure run skip unchanged files in which it has already found no match."""

from collections.abc import Hashable
from pathlib import Path

from coexist_platform.io.locations import Location, stamp_of
from coexist_platform.privacy.matching import SubjectMatcher


def note_for(matcher: SubjectMatcher, path: Location) -> Hashable:
    """The `absent_from` cache key for this version of the file and these matching rules."""
    name = None if isinstance(path, Path) else path  # A log merge gives a local file a new one.
    return name, stamp_of(path), matcher.spec.personal_data, tuple(matcher.telling_columns)
