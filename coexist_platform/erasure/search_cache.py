"""Lets an erasure run skip unchanged files in which it has already found no match."""

from collections.abc import Hashable
from pathlib import Path

from coexist_platform.io.locations import Location, stamp_of
from coexist_platform.privacy.matching import SubjectMatcher


def version_of(path: Location) -> Hashable:
    name = None if isinstance(path, Path) else path  # A log merge gives a local file a new one.
    return name, stamp_of(path)


def for_file(matcher: SubjectMatcher, path: Location) -> SubjectMatcher:
    """Spares the text columns of a file that has just been searched for the values themselves."""
    is_spared = matcher.mentions.columns and version_of(path) in matcher.listed.unmentioned
    return matcher.without_mentions() if is_spared else matcher


def note_for(matcher: SubjectMatcher, path: Location) -> Hashable:
    """The `absent_from` cache key for this version of the file and these matching rules."""
    return version_of(path), for_file(matcher, path).terms


def is_absent(matcher: SubjectMatcher, path: Location) -> bool:
    return note_for(matcher, path) in matcher.listed.absent_from
