"""Measures the three numbers beside stock Hudi and Delta merge. See docs/design/performance.md."""

import argparse
import json
import os
import platform
import re
import shutil
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.three_numbers.measuring import say
from benchmarks.three_numbers.plot import plot
from benchmarks.three_numbers.source import Broker
from benchmarks.three_numbers.targets import targets
from benchmarks.three_numbers.trials import TRIALS, Scale, Trial
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded import streaming
from coexist_platform.running.stack import open_stack
from tests.support.site import Site

RESULTS = Path(__file__).parents[1] / "results.json"
PLOT = Path(__file__).parents[2] / "docs" / "design" / "performance.svg"
QUICK = Scale(
    small=60_000,
    large=200_000,
    warm_up_rows=5000,
    warm_up_seconds=8,
    seconds=10,
    day_commits=12,
    busy_tables=3,
    idle_tables=9,
    json_rows=10_000,
    paced_seconds=20,
    rows_in_busy_table=5000,
)


def processor():
    with suppress(OSError):
        if named := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return named[1]
    return platform.processor()


def machine():
    return {
        "processor": processor(),
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        **{name: version(name) for name in ("pyspark", "deltalake", "dagster")},
    }


def run(names, scale, results, output):
    with tempfile.TemporaryDirectory(prefix="coexist-bench-") as folder:
        project, reporter = Site(Path(folder, "servers")).ctx.project, Reporter()
        with open_stack(project, None, reporter) as stack:
            stack.run("kafka", partial(streaming.start_kafka, project, reporter))
            stack.run("registry", partial(streaming.start_registry, project, reporter))
            broker = Broker(project)
            for name in names:
                say(f"Trial: {name}")
                with Trial(Path(folder, name), broker, scale) as trial:
                    results["trials"][name] = TRIALS[name](trial)
                shutil.rmtree(trial.folder)
                results["targets"] = targets(results["trials"])
                output.write_text(json.dumps(results, indent=2) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", help=f"only some of: {', '.join(TRIALS)}")
    parser.add_argument("--quick", action="store_true", help="small tables, and short spells")
    parser.add_argument("--output", type=Path, default=RESULTS)
    given = parser.parse_args()
    if unknown := set(given.trials) - TRIALS.keys():
        parser.error(f"There is no trial called {', '.join(sorted(unknown))}.")
    scale = QUICK if given.quick else Scale()
    results = {"format": 2, "machine": machine(), "scale": asdict(scale)}
    earlier = json.loads(given.output.read_text()) if given.output.exists() else {}
    is_comparable = given.trials and results.items() <= earlier.items()
    results["trials"] = earlier["trials"] if is_comparable else {}
    run(given.trials or TRIALS, scale, results, given.output)
    if given.output == RESULTS and not given.quick:
        PLOT.write_text(plot(results["trials"]))
    for target in results["targets"]:
        verdict = "met" if target["met"] else "MISSED"
        sys.stdout.write(
            f"{verdict:7}{target['value']:8} against {target['target']:<6}{target['name']}\n"
        )


if __name__ == "__main__":
    main()
