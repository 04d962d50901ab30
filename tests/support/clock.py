"""`coexist` under a clock that a test sets. The Spark that it starts has that clock too."""

import os
import sys
import time
from pathlib import Path
from threading import Event

LIBRARY = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
ROOT = Path(__file__).parents[2]


class Clock:
    def __init__(self, file):
        self._file = file
        self.command = [sys.executable, "-m", __name__]
        self.environment = os.environ | {
            "PYTHONPATH": str(ROOT),
            "LD_PRELOAD": str(LIBRARY),
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "NO_FAKE_STAT": "1",
        }

    def set(self, seconds_ahead):
        """It takes effect within a second."""
        (draft := self._file.with_suffix(".draft")).write_text(f"{seconds_ahead:+}")
        draft.replace(self._file)


if __name__ == "__main__":
    from coexist_platform.cli.main import main

    time.sleep = Event().wait  # libfaketime 0.9.10 fails Python's own.
    main()
