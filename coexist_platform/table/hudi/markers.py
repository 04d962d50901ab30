"""The in-flight marker that each call to Spark leaves until what it wrote is durable."""

import json
from typing import Literal, Self

from coexist_platform.core.errors import later_release
from coexist_platform.core.frozen import Frozen
from coexist_platform.io.leases import Lease
from coexist_platform.io.locations import Location

_FORMAT = 2


class Marker(Frozen):
    format: Literal[1, 2] = 2
    session: str = ""
    user: str = ""
    tag: str = ""
    operations: tuple[str, ...] = ()
    """Spark reports an operation only the first time that it is interrupted."""
    after: str | None = None
    """A write call can have created only instants later than this."""
    compactions: tuple[str, ...] = ()
    """The compactions that a table service call may have completed."""
    properties: str = ""
    """A copy of hoodie.properties, in case Hudi's rewrite of it is interrupted."""

    def covers(self, instant: str) -> bool:
        return instant in self.compactions or (self.after is not None and instant > self.after)

    @classmethod
    def read(cls, path: Location) -> Self | None:
        try:
            document = json.loads(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:  # Format 1 was not fsynced, so a power cut could truncate it.
            return cls()
        if document["format"] > _FORMAT:
            raise later_release(path, "this marker of an unfinished write", document["format"])
        return cls.model_validate(document)

    def write(self, path: Location, lease: Lease) -> None:
        lease.write(path, self.model_dump_json().encode())
