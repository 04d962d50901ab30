"""Table locks that block ingest while a handover or retirement records its offsets."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from coexist_platform.context import Context
from coexist_platform.project.table_spec import TableSpec


@contextmanager
def locked_tables(ctx: Context, specs: Iterable[TableSpec]) -> Iterator[Callable[[], None]]:
    """Lock the tables. Yields a function that raises if any lock has been lost."""
    with ExitStack() as locks:
        # A fixed lock order prevents deadlock.
        in_order = sorted(specs, key=lambda spec: spec.name)
        writers = [locks.enter_context(ctx.store(spec).locked()) for spec in in_order]

        def confirm() -> None:
            for writer in writers:
                writer.lease.confirm()

        yield confirm
