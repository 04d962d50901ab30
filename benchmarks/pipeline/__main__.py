"""Times ingest from Kafka to a resolved batch, taking turns with another revision."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.revisions import ROOT, check_out
from benchmarks.three_numbers.orders import Messages
from benchmarks.three_numbers.source import Broker, JsonSource, Source
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded import streaming
from coexist_platform.running.stack import open_stack
from tests.support.site import Site

ROUNDS = 3


class SourceWithBadRecord(Source):
    def send(self, messages):
        if None in messages.values:  # Only changes have tombstones.
            half = messages.values.index(None, len(messages) // 2) + 1
            bad = Messages(messages.ids[:1], messages.keys[:1], [messages.values[0][:-9]])
            super().send(messages[:half]), super().send(bad), super().send(messages[half:])
        else:
            super().send(messages)


def two_sources(topic):
    sources = {"erp": {"topic": topic}, "crm": {"topic": f"{topic}.crm"}}
    return {"sources": sources, "parts": [{"process": "notes", "columns": ["note"]}]}


CASES = {
    "avro": (Source, lambda _: {}),
    "json": (JsonSource, lambda _: {}),
    "avro_two_sources": (Source, two_sources),
    "avro_one_bad_record": (SourceWithBadRecord, lambda _: {}),
    "json_two_sources": (JsonSource, two_sources),
}


class Worker:
    def __init__(self, name, code, folder, broker, stack):
        self.name, self._folder = name, folder
        source = json.dumps(broker.access)
        command = [sys.executable, Path(__file__).with_name("worker.py"), folder, source]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        environment = os.environ | {"PYTHONPATH": str(code)}
        self._process = stack.enter_context(subprocess.Popen(command, env=environment, **pipes))

    def ingest(self, source, settings):
        self._process.stdin.write(json.dumps([source.topic, settings]) + "\n")
        self._process.stdin.flush()
        seconds = float(self._process.stdout.readline())
        source.require_same_rows(self)
        return seconds

    def rows(self):
        return [pq.read_table(self._folder / "rows.parquet")]


def measure(case, topic, broker, workers, count):
    """Each worker's seconds for a first load, and then for a backlog."""
    kind, settings = CASES[case]
    source = kind(broker, topic, count)
    loads = [worker.ingest(source, settings(topic)) for worker in workers]
    source.change(count)
    backlogs = [worker.ingest(source, settings(topic)) for worker in workers]
    source.remove()
    return loads, backlogs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"only some of: {', '.join(CASES)}")
    parser.add_argument("--against", metavar="REVISION", help="a git revision to compare with")
    parser.add_argument("--records", type=int, default=100_000)
    given = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="coexist-bench-")))
        project, reporter, trees = Site(folder / "servers").ctx.project, Reporter(), {"this": ROOT}
        if given.against:
            trees[given.against] = check_out(given.against, folder / "code")
        servers = stack.enter_context(open_stack(project, None, reporter))
        servers.run("kafka", partial(streaming.start_kafka, project, reporter))
        servers.run("registry", partial(streaming.start_registry, project, reporter))
        broker = Broker(project)
        workers = [
            Worker(name, code, folder / str(n), broker, stack)
            for n, (name, code) in enumerate(trees.items())
        ]
        measure("avro", "warm_up", broker, workers, 5000)
        for case in given.cases or CASES:
            rounds = [
                measure(case, f"{case}_{n}", broker, workers, given.records) for n in range(ROUNDS)
            ]
            for work, times in zip(
                ("first load", "backlog"), zip(*rounds, strict=True), strict=True
            ):
                medians = map(statistics.median, zip(*times, strict=True))
                shown = "".join(
                    f"{w.name:>9} {s:6.2f} s" for w, s in zip(workers, medians, strict=True)
                )
                sys.stdout.write(f"{case:21}{work:11}{shown}\n")
                sys.stdout.flush()


if __name__ == "__main__":
    main()
