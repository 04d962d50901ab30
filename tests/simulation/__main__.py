"""Strikes direct commits with seeded faults, and requires that nothing is lost or repeated."""

import argparse
import sys
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path

from tests.simulation.run import Simulation


def main():
    parser = argparse.ArgumentParser(prog="make simulate", description=__doc__)
    parser.add_argument("--faults", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help="of the first history")
    given, landed = parser.parse_args(), Counter()
    for seed in count(given.seed):
        with tempfile.TemporaryDirectory(prefix="coexist-simulation-") as folder:
            try:
                landed += Simulation(Path(folder), seed).run()
            except Exception as error:
                error.add_note(f'To replay: make simulate ARGS="--seed {seed} --faults 1"')
                raise
        if landed.total() >= given.faults:
            break
    for (fault, step), times in sorted(landed.items()):
        sys.stdout.write(f"{times:6,} {fault} before a {step}\n")
    sys.stdout.write(f"{landed.total():6,} faults in {seed - given.seed + 1:,} histories\n")


if __name__ == "__main__":
    main()
