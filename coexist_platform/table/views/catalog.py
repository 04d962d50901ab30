"""A table's entry in an Iceberg catalog. It is only a pointer: no file is ever purged."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError, TableAlreadyExistsError
from pyiceberg.table import Table

from coexist_platform.core.errors import CoexistError, Outage
from coexist_platform.io.locations import Location
from coexist_platform.project.settings import CatalogSettings
from coexist_platform.table.views.iceberg import access_to, current_version, location_of

_NAME = "coexist"
"""The SQL catalog files its tables under this, unless the properties have a `name`."""


class Entry:
    def __init__(self, catalog: Catalog, identifier: tuple[str, str], table: Location) -> None:
        self._catalog, self._identifier, self._table = catalog, identifier, table

    def is_current(self) -> bool:
        version = current_version(self._table)
        try:
            entry = self._ours()
        except CoexistError:
            raise
        except Exception:  # Its file has gone, or the catalog is down. Registering tells which.
            return False
        if not (entry and version):
            return not (entry or version)
        snapshots = (one.current_snapshot_id for one in (entry.metadata, version[1]))
        return entry.metadata_location == version[0] and len(set(snapshots)) == 1

    def register(self, *, was_ours: bool) -> None:
        """An entry whose file has gone is replaced only if it `was_ours`."""
        catalog, identifier = self._catalog, self._identifier
        if version := current_version(self._table):
            is_there = self._is_there(was_ours)
            if not catalog.namespace_exists(identifier[0]):
                catalog.create_namespace_if_not_exists(identifier[0])
            # Only a REST catalog can do it in one step, and only a recent one.
            with suppress(NotImplementedError, TableAlreadyExistsError):
                catalog.register_table(identifier, version[0], overwrite=is_there)
                return
            self.remove(was_ours=was_ours)
            catalog.register_table(identifier, version[0])

    def remove(self, *, was_ours: bool) -> None:
        if self._is_there(was_ours):
            self._catalog.drop_table(self._identifier)

    def _is_there(self, was_ours: bool) -> bool:
        try:
            return self._ours() is not None
        except CoexistError:
            raise
        except Exception:
            if not was_ours:
                raise
            return True

    def _ours(self) -> Table | None:
        try:
            entry = self._catalog.load_table(self._identifier)
        except (NoSuchTableError, NoSuchNamespaceError):
            return None
        if entry.location() != location_of(self._table):
            cause = f"`{'.'.join(self._identifier)}` is the name of another table there."
            raise CoexistError("The catalog", cause, "Choose another `catalog.namespace`.")
        return entry


@contextmanager
def entry_in(settings: CatalogSettings, name: str, table: Location) -> Iterator[Entry]:
    """Errors lose their text, which can hold the catalog's credentials."""
    properties = access_to(table) | settings.properties
    try:
        with closing(load_catalog(properties.pop("name", _NAME), **properties)) as catalog:
            yield Entry(catalog, (settings.namespace, name.lower()), table)
    except CoexistError:
        raise
    except Exception as error:
        cause = f"It cannot be reached, or refuses the request ({type(error).__name__})."
        raise Outage("The catalog", cause, "Check `catalog` in resources/.") from None
