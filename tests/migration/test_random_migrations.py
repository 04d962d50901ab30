"""Two sources write at random, with random handovers, against a model of a few lines."""

import random
from itertools import count

import pytest

from tests.support.systems import Systems

COLUMNS = ("name", "phone", "country")


class Model:
    """Takes the events in the order that ingest did, each with the owners when it was sent."""

    def __init__(self):
        self.rows, self.foreign = {}, []

    def take(self, source, owners, key, before, after):
        row = self.rows.get(key)

        def owns(column):
            whole = "export" if (row or after or before)["country"] == "SE" else "customers"
            return owners["contact" if column == "phone" else whole] == source

        written = [c for c in COLUMNS if after and (not before or before[c] != after[c])]
        if row and after:
            mine = {c: after[c] for c in written if owns(c)}
            self.rows[key] = row | mine
            self.foreign += [(source, key, c, after[c]) for c in written if c not in mine]
        elif (row or after) and owns(None):
            self.rows[key] = after
        elif after:
            self.foreign += [(source, key, c, after[c]) for c in written]


def plain(row):
    return row and dict(zip(COLUMNS, list(row.values())[1:], strict=True))


@pytest.mark.parametrize("seed", range(12))
def test_the_register_matches_the_model_and_every_write_is_accounted_for(site, seed):  # noqa: C901
    dice, unique, keys = random.Random(seed), count(), count(1)
    systems, model = Systems(site), Model()
    owners = dict.fromkeys(("customers", "contact", "export"), "erp")
    sent, taken, ever = {"erp": [], "crm": []}, {"erp": 0, "crm": 0}, set()

    def ingest(system):
        systems.step(system, dice.choice([None, dice.randint(0, len(system.topic.records))]))
        reached = site.store().checkpoint().stream(system.name).offsets.get(0, 0)
        for offset, event in sent[system.name][taken[system.name] :]:
            if offset < reached:
                model.take(system.name, *event)
                ever.update(
                    (k, c, v) for k, row in model.rows.items() for c, v in (row or {}).items()
                )
                taken[system.name] += 1

    def catch_up():
        while any(taken[s.name] < len(sent[s.name]) for s in systems.all):
            ingest(dice.choice(systems.all))

    def write(system, key, act):
        before, record = plain(system.rows.get(key)), act()
        sent[system.name].append(
            (record.offset, (dict(owners), key, before, plain(system.rows.get(key))))
        )

    for _ in range(60):
        system, roll = dice.choice(systems.all), dice.random()
        if roll < 0.15 or not system.rows:
            # Both get the row before either changes it, so that the model need keep no early write.
            values = (
                key := next(keys),
                f"n{next(unique)}",
                f"p{next(unique)}",
                dice.choice(["NO", "SE"]),
            )
            for each in systems.all:
                write(each, key, lambda each=each, values=values: each.insert(*values))
            catch_up()
        elif roll < 0.6:
            key, (_, name, phone, country) = dice.choice(list(system.rows)), system.topic.columns
            changes = {
                name: f"n{next(unique)}",
                phone: f"p{next(unique)}",
                country: dice.choice(["NO", "SE"]),
            }
            chosen = dict(dice.sample(list(changes.items()), dice.randint(1, 2)))
            write(system, key, lambda s=system, k=key, c=chosen: s.update(k, **c))
        elif roll < 0.65:
            write(
                system, key := dice.choice(list(system.rows)), lambda s=system, k=key: s.delete(k)
            )
        elif roll < 0.75:
            process = dice.choice(list(owners))
            owners[process] = "crm" if owners[process] == "erp" else "erp"
            systems.hand_over(process, owners[process])
        else:
            ingest(system)
    catch_up()

    assert {row.pop("id"): row for row in site.rows()} == {k: r for k, r in model.rows.items() if r}
    shown = {
        (s, k, c, v)
        for s, _, k, theirs, _ in systems.conflicts()
        for c, v in (theirs or {}).items()
    }
    assert shown <= set(model.foreign)
    assert {write for write in model.foreign if write[1:] not in ever} <= shown
    assert (site.letters(), bool(shown), site.store().checkpoint().rows) == (
        [],
        True,
        len(site.rows()),
    )
