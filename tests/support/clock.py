"""`coexist` under a clock that a test sets. The Spark that it starts has that clock too."""

import os
import sys
import time
from pathlib import Path

import time_machine

from coexist_platform.cli.main import main

LIBRARY = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)


class Clock:
    def __init__(self, file):
        self._file = file
        self.command = [sys.executable, "-P", __file__, str(file)]
        self.java_environment = {
            "LD_PRELOAD": str(LIBRARY),
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "NO_FAKE_STAT": "1",
        }

    def set(self, seconds_ahead):
        """For the next command, and within a second for a Spark that runs."""
        (draft := self._file.with_suffix(".draft")).write_text(f"{seconds_ahead:+}")
        draft.replace(self._file)


if __name__ == "__main__":
    # In this process libfaketime would break the timeouts of Python and of Kafka's client.
    setting = Path(sys.argv.pop(1))
    os.environ |= Clock(setting).java_environment
    with time_machine.travel(time.time() + int(setting.read_text())):
        main()
