"""The columns in which a requester asks for mentions to be redacted."""

from collections.abc import Iterable, Iterator, Sequence

from coexist_platform.context import Context
from coexist_platform.core.errors import UsageError, suggest
from coexist_platform.core.names import is_pattern, matches
from coexist_platform.erasure.mentions.prefilter import has_text
from coexist_platform.privacy.holds import holders
from coexist_platform.privacy.mentions import SHARED_VALUES, VALUES, can_redact

Chosen = tuple[str, str, str]
"""A table, a column, and the scope of the values."""


def chosen_columns(ctx: Context, asked: Sequence[str]) -> set[Chosen]:
    """What may be somebody else's, or under a legal hold, must be named in full."""
    return {choice for one in asked for choice in _chosen(ctx, one)}


def _chosen(ctx: Context, asked: str) -> Iterator[Chosen]:
    table, _, column = asked.partition(".")
    specs = [spec for name, spec in ctx.project.tables.items() if matches(table, name)]
    if not specs:
        raise _refusal(asked, "No table has that name.", table, ctx.project.tables)
    if is_pattern(asked) or not column:
        for spec in (spec for spec in specs if not holders(ctx.project, spec)):
            names = (column.name for column in ctx.store(spec).checkpoint().columns)
            yield from ((spec.name, n, VALUES) for n in names if matches(column or "*", n))
        return
    checkpoint = ctx.store(specs[0]).checkpoint()
    texts = [
        c for c in checkpoint.columns if has_text(c.type) and can_redact(specs[0], checkpoint, c)
    ]
    if (found := checkpoint.column(column)) is None or found not in texts:
        cause = "It is no column of text, or rows are found by it."
        raise _refusal(asked, cause, column, (c.name for c in texts))
    yield from ((table, found.name, values) for values in (VALUES, SHARED_VALUES))


def _refusal(asked: str, cause: str, name: str, known: Iterable[str]) -> UsageError:
    return UsageError(f"Redacting {asked}", cause, f"Nobody was erased. {suggest(name, known)}")
