"""Keeps ingest out of several tables while a decision about their offsets is recorded."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from coexist_platform.context import Context
from coexist_platform.project.table_spec import TableSpec


@contextmanager
def locked_tables(ctx: Context, specs: Iterable[TableSpec]) -> Iterator[Callable[[], None]]:
    """Gives a function that raises if one of the locks has been lost."""
    with ExitStack() as locks:
        # Everyone takes them in one order, so no two wait for each other.
        in_order = sorted(specs, key=lambda spec: spec.name)
        writers = [locks.enter_context(ctx.store(spec).locked()) for spec in in_order]

        def confirm() -> None:
            for writer in writers:
                writer.lease.confirm()

        yield confirm
