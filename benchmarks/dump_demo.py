"""`coexist demo --sql` on a dump, beside the last release. See docs/design/performance.md."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from benchmarks.revisions import RELEASE, ROOT, check_out
from benchmarks.three_numbers.measuring import peak_memory, timed
from tests.support.site import COEXIST


def measure(code, dump, project):
    command = [*COEXIST, "demo", "--duration", "0"]
    command += ["--sql", dump.resolve(), "--project", project]
    environment = os.environ | {"PYTHONPATH": str(code)}
    with (output := project.with_suffix(".log")).open("w") as log:
        demo = psutil.Popen(
            command, cwd=code, env=environment, stdout=log, stderr=subprocess.STDOUT
        )
        with peak_memory(lambda: [demo]) as peak:
            seconds = timed(demo.wait)
    lines = output.read_text().splitlines()
    if demo.returncode:
        raise SystemExit("\n".join(["The demo has failed:", *lines[-20:]]))
    return f"{seconds:.0f} s, {peak[0] / 1e9:.1f} GB, {len(lines):,} lines"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump", type=Path)
    dump = parser.parse_args().dump
    with tempfile.TemporaryDirectory(prefix="coexist-bench-") as folder:
        trees = {"this": ROOT, RELEASE: check_out(RELEASE, Path(folder, "code"))}
        for name, code in trees.items():
            sys.stdout.write(f"{name}: {measure(code, dump, Path(folder, name))}\n")


if __name__ == "__main__":
    main()
