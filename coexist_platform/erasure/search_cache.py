"""Spares one run from decoding a file again, if it had nothing of the person and is unchanged."""

from collections.abc import Hashable

from coexist_platform.io.locations import Location, stamp_of
from coexist_platform.privacy.matching import SubjectMatcher


def note_for(matcher: SubjectMatcher, path: Location) -> Hashable:
    """Names this version of the file, as searched by these columns, in `absent_from`."""
    return path, stamp_of(path), matcher.spec.personal_data, tuple(matcher.telling_columns)
