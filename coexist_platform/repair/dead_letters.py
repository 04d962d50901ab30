"""Selects and replays dead letters."""

from collections import Counter
from collections.abc import Sequence

from coexist_platform.context import Context
from coexist_platform.core.errors import UsageError
from coexist_platform.ingest.replay import replay
from coexist_platform.ledger.dead_letters import DeadLetter


def choose_letters(
    ctx: Context, ids: Sequence[int] = (), tables: Sequence[str] = ()
) -> list[DeadLetter]:
    """The open dead letters with these ids, or else of these tables, or else all."""
    letters = ctx.ledger.dead_letters
    if not ids:
        names = (
            [spec.name for spec in ctx.project.select(tables)] if tables else letters.open_counts()
        )
        return [letter for name in names for letter in letters.open_in(name, values=False)]
    chosen = []
    for number in dict.fromkeys(ids):
        letter = letters.get(number)
        if letter is None or letter.state != "open":
            cause = f"It was {letter.state}." if letter else "There is none with that number."
            raise UsageError(f"Dead letter {number}", cause, "`coexist dead-letters` lists them.")
        chosen.append(letter)
    return chosen


def replay_letters(ctx: Context, letters: Sequence[DeadLetter]) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    for spec in [ctx.project.table(name) for name in dict.fromkeys(d.table for d in letters)]:
        for source_stream in spec.streams:
            its = ctx.ledger.dead_letters.open_from(source_stream, values=False)
            if ids := {letter.id for letter in letters} & {letter.id for letter in its}:
                outcomes += replay(ctx, source_stream, ids)
    return outcomes
