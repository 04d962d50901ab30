"""The decimal type that holds some numbers exactly, with room for more."""

from collections.abc import Iterable
from decimal import Decimal

from coexist_platform.core.column_types import MAX_PRECISION, ColumnType

_SPARE_DIGITS, _SPARE_PLACES = 4, 2


def holding(least: ColumnType, numbers: Iterable[Decimal]) -> ColumnType | None:
    """`least` if they fit it. None if they take more digits than a decimal has."""
    digits, places = had_digits, had_places = least.precision - least.scale, least.scale
    for number in filter(None, numbers):
        written = "".join(map(str, number.as_tuple().digits)).rstrip("0")
        whole = number.adjusted() + 1
        digits, places = max(digits, whole), max(places, len(written) - whole)
    if (room := MAX_PRECISION - digits - places) < 0:
        return None
    more_places = min(_SPARE_PLACES * (places > had_places), room)
    more_digits = min(_SPARE_DIGITS * (digits > had_digits), room - more_places)
    return ColumnType("decimal", digits + more_digits + places + more_places, places + more_places)
