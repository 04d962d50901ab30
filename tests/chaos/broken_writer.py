"""A writer that is right until it is killed, for the harness to catch."""

import os
import signal

from coexist_platform.table.hudi.writer import HudiWriter


def commit_offsets_first():
    sound = HudiWriter.upsert

    def upsert(writer, rows, deleted, checkpoint):
        sound(writer, rows[:0], deleted[:0], checkpoint)
        os.kill(os.getpid(), signal.SIGKILL)

    HudiWriter.upsert = upsert
