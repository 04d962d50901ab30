"""Spares one run from decoding a file again, if it had nothing of the person and is unchanged."""

from collections.abc import Hashable

from coexist_platform.ingest.claims import Claims
from coexist_platform.storage.locations import Location, stamp_of


def note_for(claims: Claims, path: Location) -> Hashable:
    """Names this version of the file, as searched by these columns, in `absent_from`."""
    return path, stamp_of(path), claims.spec.personal_data, tuple(claims.telling_columns)
