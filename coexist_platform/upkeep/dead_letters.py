"""What a person can do with dead letters."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from coexist_platform.debezium.decoder import Decoder
from coexist_platform.debezium.events import Event
from coexist_platform.debezium.schema_file import SchemaFile
from coexist_platform.ingest.replay import replay
from coexist_platform.ingest.workbench import Workbench
from coexist_platform.ledger.dead_letters import DeadLetter
from coexist_platform.model.errors import UsageError
from coexist_platform.model.table_spec import TableSpec


def choose_letters(
    bench: Workbench, ids: Sequence[int] = (), tables: Sequence[str] = ()
) -> list[DeadLetter]:
    """Open letters: those with these numbers, or else those of these tables, or else all."""
    letters = bench.ledger.dead_letters
    if not ids:
        names = (
            [spec.name for spec in bench.project.select(tables)]
            if tables
            else letters.open_counts()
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


def replay_letters(bench: Workbench, letters: Sequence[DeadLetter]) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    for spec in [bench.project.table(name) for name in dict.fromkeys(d.table for d in letters)]:
        for intake in spec.intakes:
            its = bench.ledger.dead_letters.open_from(intake, values=False)
            if ids := {letter.id for letter in letters} & {letter.id for letter in its}:
                outcomes += replay(bench, intake, letter_decoder(bench, intake), ids)
    return outcomes


def letter_decoder(bench: Workbench, spec: TableSpec) -> Callable[[DeadLetter], Event]:
    @cache
    def decoder(schemas: str | None) -> Decoder:
        return bench.sources.decoder(spec, SchemaFile(Path(schemas)) if schemas else None)

    def decode(letter: DeadLetter) -> Event:
        return decoder(letter.schemas).decode(letter.record)

    return decode
