"""The targets, from what the trials found."""

from contextlib import suppress
from operator import ge as at_least
from operator import le as at_most

OURS, STOCK, DELTA, PAIMON = "coexist", "stock Hudi", "Delta merge", "pypaimon"
UNPACED, RELEASED = "coexist, 0s", "0.1.0"


def about(value, target):
    """Up to a tenth over."""
    return value <= 1.1 * target


def targets(trials):
    """Those whose trials have been run."""
    judged = []
    for name, (meets, target, value_of) in _TARGETS.items():
        with suppress(_NotRun):
            value = value_of(_Found(trials))
            met = meets(value, target)
            judged.append({"name": name, "value": round(value, 3), "target": target, "met": met})
    return judged


class _NotRun(Exception):
    pass


class _Trials(dict):
    """A trial that is absent has not been run. A figure that is absent from one is an error."""

    def __missing__(self, trial):
        raise _NotRun


class _Found:
    def __init__(self, trials):
        self.trials = _Trials(trials)

    def age(self, trial, which, of=OURS):
        return self.trials[trial]["age"][of][which]

    def lead_in_age(self, trial):
        ages = self.trials[trial]["age"]
        best = min(ages[name]["median"] for name in ages.keys() - {OURS, UNPACED})
        return best / ages[UNPACED]["median"]

    def over_release(self, case, measure):
        return _speed_up(self.trials["release"][case][measure], RELEASED)

    def large(self, measure):
        return self.trials["large"][measure]

    def erasure(self, size, people="one", of=OURS):
        return self.trials["erasure"][size][people][of]

    def peak(self, which):
        return self.trials["memory"][which]["peak_bytes"]


def _speed_up(seconds, over):
    return seconds[over] / seconds[OURS]


def _over_release(case, measure, times):
    return at_least, times, lambda f: f.over_release(case, f"{measure}_seconds")


_TARGETS = {
    "First load of Avro, times as fast as 0.1.0": _over_release("avro", "load", 3),
    "Backlog of Avro, times as fast as 0.1.0": _over_release("avro", "backlog", 3),
    "The same without before images": _over_release("avro_without_images", "backlog", 6),
    "First load of JSON, times as fast as 0.1.0": _over_release("json", "load", 8),
    "Backlog of JSON, times as fast as 0.1.0": _over_release("json", "backlog", 8),
    "Backlog into the large table, times as fast as stock Hudi": (
        at_least,
        3,
        lambda f: _speed_up(f.large("backlog_seconds"), STOCK),
    ),
    "Backlog into the large table, times as fast as Delta merge": (
        at_least,
        1,
        lambda f: _speed_up(f.large("backlog_seconds"), DELTA),
    ),
    "Backlog into the large table, times as fast as pypaimon": (
        at_least,
        1,
        lambda f: _speed_up(f.large("backlog_seconds"), PAIMON),
    ),
    "Median age with 0s, small table, in seconds": (
        at_most,
        0.25,
        lambda f: f.age("small", "median", UNPACED),
    ),
    "Median age with 0s, large table, in seconds": (
        at_most,
        1,
        lambda f: f.age("large", "median", UNPACED),
    ),
    "The best contender's median age over that, small table": (
        at_least,
        1,
        lambda f: f.lead_in_age("small"),
    ),
    "The best contender's median age over that, large table": (
        at_least,
        1,
        lambda f: f.lead_in_age("large"),
    ),
    "Age, 99th percentile, large table, in seconds": (at_most, 25, lambda f: f.age("large", "p99")),
    "Cores used meanwhile": (at_most, 0.5, lambda f: f.age("large", "cores")),
    "Age, 99th percentile, many tables, in seconds": (
        at_most,
        5,
        lambda f: f.trials["tables"]["p99"],
    ),
    "Written a day, over the table's size": (
        at_most,
        0.25,
        lambda f: f.large("day")[OURS]["bytes"] / f.large("table_bytes")[OURS],
    ),
    **{
        f"Request to proof, {size} table, times as fast as 0.1.0": (
            at_least,
            3,
            lambda f, size=size: f.erasure(size, of=RELEASED) / f.erasure(size),
        )
        for size in ("small", "large")
    },
    "Request to proof, large table over small": (
        at_most,
        2,
        lambda f: f.erasure("large") / f.erasure("small"),
    ),
    **{
        f"Request to proof, {size} table, 1,000 people over one": (
            at_most,
            3,
            lambda f, size=size: f.erasure(size, "crowd") / f.erasure(size),
        )
        for size in ("small", "large")
    },
    "A read by key, in about so many seconds": (
        about,
        0.05,
        lambda f: f.large("key_seconds")[OURS]["median"],
    ),
    "Peak memory, tenfold backlog over single": (
        at_most,
        1.3,
        lambda f: f.peak("tenfold") / f.peak("backlog"),
    ),
}
