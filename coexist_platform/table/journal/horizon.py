"""Where a journal now begins, once retention has removed its oldest entries."""

import json
from typing import Literal, Self

from pydantic import Field

from coexist_platform.core.errors import CoexistError, later_release
from coexist_platform.core.frozen import Frozen
from coexist_platform.io.leases import Lease
from coexist_platform.io.locations import Location

_FILE_NAME = "horizon.json"


class Horizon(Frozen):
    format: Literal[1] = 1
    sequence: int = 0
    """Entries up to this one have expired, even if their files still exist."""
    written_ms: int = 0
    width: int = 0
    """How many columns the table had then."""
    source_times_ms: dict[str, int] = Field(default_factory=dict)
    """Each source's newest commit time among the expired entries, by the source's clock."""
    last_changes: tuple[tuple[str, int | None], ...] = ()
    """Position and fingerprint of expired changes at a high-water mark, to detect redelivery."""

    def may_hide(self, source: str, source_time_ms: int | None) -> bool:
        """Whether retention may have removed a change made at or after this source time."""
        return self.sequence > 0 and (source_time_ms or 0) <= self.newest_ms(source)

    def newest_ms(self, source: str) -> int:
        return self.source_times_ms.get(source, 0)

    @classmethod
    def read(cls, folder: Location) -> Self:
        path = folder / _FILE_NAME
        try:
            document = json.loads(path.read_bytes())
            if document["format"] == 1:
                return cls.model_validate(document)
        except FileNotFoundError:
            return cls()
        except (ValueError, LookupError, TypeError):
            raise CoexistError(str(path), "It is damaged.", "Restore it from a backup.") from None
        raise later_release(path, "this file", document["format"])

    def write(self, folder: Location, lease: Lease) -> None:
        lease.write(folder / _FILE_NAME, self.model_dump_json().encode())
