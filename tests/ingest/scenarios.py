"""Seeded histories with everything that can go wrong, and all that they leave behind."""

import contextlib
import random

from coexist_platform.core.errors import TableStopped, UsageError
from tests.support.database import Database
from tests.support.systems import System, Systems
from tests.support.typed_events import UNUSUAL, TypedTopic

PERSON = {"subject": "customer", "by": "id"}


def everything(site):
    checkpoint = (store := site.store()).checkpoint().but(caught_up={}, first_delete_ms=None)
    conflicts = store.conflicts.read(checkpoint).to_pylist()
    return {
        "checkpoint": checkpoint.model_dump(),
        "letters": [(letter.record.identity, letter.row_key) for letter in site.letters()],
        "places": sorted(site.memory["items"].rows, key=repr),
        "rows": site.rows(),
        "journal": store.journal.entries(checkpoint).to_pylist(),
        "changes": site.changes(),
        "conflicts": [{n: v for n, v in one.items() if not n.endswith("_ms")} for one in conflicts],
    }


def of_every_type(site, seed):
    topic = TypedTopic(
        seed, ["postgresql", "mysql"][seed % 2], 1 + seed % 3, seed % 5 > 0, seed % 4 > 1
    )
    partition = [None, "text", {"column": "instant", "by": "month"}][seed % 3]
    site.table(
        partition_by=partition,
        max_deletes_per_hour=1000,
        max_bad_records="100%",
        personal_data=PERSON | {"by": "person"},
    )
    dice, counts = topic.dice, []
    topic.snapshot(range(8))
    for turn in range(14):
        if dice.random() < 0.5:
            counts += [
                p.counts for p in topic.ingest(site, len(topic.records) - dice.choice([0, 0, 1]))
            ]
        if turn == 9 and seed % 4 > 1:
            site.erase(2, anyway=True)
        for _ in range(dice.randint(1, 9)):
            odd = dice.choice(UNUSUAL) if dice.random() < 0.04 else {}
            topic.change(
                dice.randrange(12),
                is_delete=dice.random() < 0.25,
                is_tied=dice.random() < 0.3,
                **odd,
            )
        if (roll := dice.random()) < 0.15:
            topic.redeliver(topic.records[-dice.randint(1, 12) :])
        elif roll < 0.2:
            topic.append(0, None), topic.rows.pop(0, None)
        elif roll < 0.25:
            topic.snapshot(list(topic.rows))
    return counts + [progress.counts for progress in topic.ingest(site)]


def with_moving_keys(site, seed):
    database = Database(dice := random.Random(seed), logs_whole_rows=seed % 2)
    if seed % 5 == 4:
        database.topic.key, database.topic.partitions = (), 1
    site.table(key=["code" if seed % 3 == 0 else "id"], on_truncate="apply", max_bad_records="100%")
    for _ in range(80):
        database.act()
        if dice.random() < 0.05:
            with contextlib.suppress(TableStopped):
                site.ingest(database.topic.records)
    with contextlib.suppress(TableStopped):
        site.ingest(database.topic.records)


def from_two_sources(site, seed):
    dice, crm, mapping = random.Random(seed), None, None
    if has_own_key := seed % 3 == 0:
        crm = System(
            "crm",
            {
                "own": "int32",
                "no": "int32",
                "title": "string",
                "telephone": "string",
                "country": "string",
            },
            "own",
        )
        mapping = {"own_key": "own"}
    systems = Systems(site, crm, mapping, max_bad_records="100%", personal_data=PERSON)
    values = [["a", "b", None], ["1", "2"], ["NO", "NO", "SE"]]
    for turn in range(90):
        key, roll, system = dice.randrange(1, 9), dice.random(), dice.choice(systems.all)
        if roll < 0.06:
            systems.step(system)
        elif roll < 0.09:
            with contextlib.suppress(UsageError):
                systems.hand_over(dice.choice(["customers", "contact", "export"]), system.name)
        elif roll < 0.11:
            system.snapshot()
        elif turn == 60 and seed % 2:
            systems.ingest(), site.erase(key, anyway=True)
        else:
            row, chosen = [dice.choice(some) for some in values], dice.randrange(3)
            for writer in systems.all if dice.random() < 0.8 else [system]:
                number = [dice.choice([key, key, key, None])] * (has_own_key and writer is crm)
                if key not in writer.rows:
                    writer.insert(key, *number, *row)
                elif roll > 0.9:
                    writer.delete(key)
                else:
                    edits = {list(writer.topic.columns)[chosen - 3]: row[chosen]}
                    writer.update(key, **edits | ({"no": key} if number else {}))
    systems.ingest()
    return systems.counts
