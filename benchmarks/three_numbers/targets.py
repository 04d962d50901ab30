"""The targets, from what the trials found."""

from contextlib import suppress
from operator import ge as at_least
from operator import le as at_most

OURS, STOCK, DELTA = "coexist", "stock Hudi", "Delta merge"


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

    def speed_up(self, measure):
        return self.trials["small"][measure][STOCK] / self.trials["small"][measure][OURS]

    def day(self, of=OURS, trial="large"):
        return self.trials[trial]["day"][of]["bytes"]

    def share(self, trial):
        return self.day(trial=trial) / self.trials[trial]["table_bytes"][OURS]

    def erasure(self, trial):
        return self.trials[trial]["erasure_seconds"][OURS]

    def many(self, which):
        return self.trials["tables"][which]["p99"]

    def peak(self, which):
        return self.trials["memory"][which]["peak_bytes"]


def _of_ages(which, words, seconds):
    return {
        f"Age, {words}, over stock Hudi's": (
            at_most,
            0.2,
            lambda f: f.age("small", which) / f.age("small", which, STOCK),
        ),
        f"Age, {words}, in about so many seconds": (
            about,
            seconds,
            lambda f: f.age("small", which),
        ),
        f"Age, {words}, large table over small": (
            at_most,
            1.3,
            lambda f: f.age("large", which) / f.age("small", which),
        ),
        f"Age, {words}, large table, over Delta's": (
            at_most,
            0.333,
            lambda f: f.age("large", which) / f.age("large", which, DELTA),
        ),
    }


_TARGETS = {
    **_of_ages("median", "median", 1.5),
    **_of_ages("p99", "99th percentile", 3),
    "Age, 99th percentile, busy tables, in about so many seconds": (
        about,
        10,
        lambda f: f.many("busy"),
    ),
    "The same with ten times the tables, over that": (
        at_most,
        1.3,
        lambda f: f.many("with_idle") / f.many("busy"),
    ),
    "First change after an idle spell, in about so many seconds": (
        about,
        15,
        lambda f: f.age("small", "after_idle"),
    ),
    "Backlog, times as fast as stock Hudi": (at_least, 3, lambda f: f.speed_up("backlog_seconds")),
    "First load, times as fast as stock Hudi": (
        at_least,
        2.5,
        lambda f: f.speed_up("load_seconds"),
    ),
    "Written a day, over the table's size": (at_most, 0.25, lambda f: f.share("large")),
    "Written a day, over stock Hudi's": (at_most, 0.1, lambda f: f.day() / f.day(STOCK)),
    "Written a day, over Delta's": (at_most, 0.1, lambda f: f.day() / f.day(DELTA)),
    "Written a day, partitioned, over the table's size": (
        at_most,
        0.1,
        lambda f: f.share("partitioned"),
    ),
    "Request to proof, large table over small": (
        at_most,
        2,
        lambda f: f.erasure("large") / f.erasure("small"),
    ),
    "Peak memory, tenfold backlog over single": (
        at_most,
        1.3,
        lambda f: f.peak("tenfold") / f.peak("backlog"),
    ),
    "Peak memory in GB, draining the tenfold backlog": (
        at_most,
        4,
        lambda f: f.peak("tenfold") / 1e9,
    ),
    "Peak memory in GB, under Dagster": (
        at_most,
        4,
        lambda f: max(f.age(t, "peak_bytes") for t in ("small", "large")) / 1e9,
    ),
}
