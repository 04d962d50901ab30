"""One measurement each, alike for every contender."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event

import numpy as np
import psutil

from benchmarks.three_numbers.source import play_traffic

COMMITS_IN_A_DAY = 288
_TIMEOUT = 900


def say(text):
    sys.stderr.write(f"{time.strftime('%H:%M:%S')} {text}\n")


def timed(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return round(time.perf_counter() - started, 2)


def wait_until(condition):
    deadline = time.monotonic() + _TIMEOUT
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("A contender has stopped making progress.")
        time.sleep(0.2)


def age(tables, warm_up, seconds, midway=lambda: None, processes=list):
    """While the tables are being followed. `midway` is called once, beside the traffic.

    The bytes written, and the cores that the processes used, are from the same spell.
    """
    with ThreadPoolExecutor(2) as helper:
        started, called, spent = [], [], []

        def meanwhile(elapsed):
            started.append(time.time() - elapsed)
            if elapsed > warm_up and not spent:
                spent.append(helper.submit(costs, tables, processes, seconds))
            if elapsed > warm_up + seconds / 4 and not called:
                called.append(helper.submit(midway))

        play_traffic([table.source for table in tables], warm_up + seconds, meanwhile)
        called[0].result()
    ages = ages_since(tables, started[0] + warm_up)
    median, p99 = np.percentile(ages, [50, 99]).round(2).tolist()
    return {"median": median, "p99": p99, "changes": len(ages), **spent[0].result()}


def costs(tables, processes, seconds):
    def cpu_seconds():
        found = {}
        for member in _family(processes):
            with suppress(psutil.Error):
                found[member] = sum(member.cpu_times()[:2])
        return found

    written = Written([folder for table in tables for folder in table.folders])
    started, before, used = time.monotonic(), cpu_seconds(), {}
    while (elapsed := time.monotonic() - started) < seconds:
        time.sleep(2)
        used |= cpu_seconds()
        if int(elapsed) % 10 < 2:
            written.look()
    cores = sum(now - before.get(member, 0) for member, now in used.items()) / elapsed
    return {"bytes_a_second": round(written.look() / elapsed), "cores": round(cores, 2) or None}


def _family(processes):
    with suppress(psutil.Error):
        roots = [process for process in processes() if process]
        return {*roots, *(child for root in roots for child in root.children(True))}
    return set()


def wait_until_reached(tables):
    for table in tables:
        wait_until(lambda table=table: table.source.is_reached_by(table.offsets()))


def ages_since(tables, since):
    wait_until_reached(tables)
    return [one for table in tables for one in table.source.ages(table.commits(), since)]


class Written:
    """Adds up every file that appears or changes in some folders. A hard link is no new file."""

    def __init__(self, folders):
        self._folders = folders
        self._before = self._files()
        self._sizes = {}

    def look(self):
        self._sizes |= {
            file: size for file, size in self._files().items() if file not in self._before
        }
        return sum(self._sizes.values())

    def _files(self):
        files = {}
        for parent, _, names in (step for folder in self._folders for step in os.walk(folder)):
            for path in (f"{parent}/{name}" for name in names):
                with suppress(FileNotFoundError):
                    facts = os.stat(path)  # noqa: PTH116 - there are thousands, at each commit
                    files[facts.st_ino, facts.st_mtime_ns] = facts.st_size
        return files


def written_in_a_day(table, commits):
    """1% of the rows change. With fewer commits than a day has, each is still a 288th of that."""
    source, written, earlier = table.source, Written(table.folders), len(table.commits())
    with table.committing() as commit:
        for _ in range(commits):
            source.change(source.orders.first_rows // 100 // COMMITS_IN_A_DAY)
            commit()
            written.look()
    # Cleaning commits too, but moves no offsets.
    made = len({tuple(sorted(offsets.items())) for _, offsets in table.commits()[earlier:]})
    return {"bytes": written.look() * COMMITS_IN_A_DAY // made, "commits_run": made}


@contextmanager
def peak_memory(processes):
    """Gives a list, which ends up with the most that they and their children held together."""

    def watch():
        while not ending.wait(0.5):
            with suppress(psutil.Error):
                held = sum(member.memory_info().rss for member in _family(processes))
                peak[0] = max(peak[0], held)

    peak, ending = [0], Event()
    with ThreadPoolExecutor(1) as watcher:
        watching = watcher.submit(watch)
        try:
            yield peak
        finally:
            ending.set()
            watching.result()
